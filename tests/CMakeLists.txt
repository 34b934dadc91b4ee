find_package(Catch2 REQUIRED)
if(Catch2_VERSION VERSION_LESS 2.13)
  message(FATAL_ERROR "The tests need Catch2 2.13 or 3, not ${Catch2_VERSION}. "
                      "VOXFUSE_ENABLE_TESTS=OFF builds without them.")
endif()

set(VOXFUSE_SKIP_STATUS 77)

set(has_gpu OFF)
if(Kokkos_ENABLE_CUDA OR Kokkos_ENABLE_HIP OR Kokkos_ENABLE_SYCL)
  set(has_gpu ON)
endif()
option(VOXFUSE_ENABLE_LARGE_TESTS "Give ctest the tests labelled large or gpu, slow on a CPU"
       ${has_gpu})

# voxfuse_add_test(name SOURCES ... [LIBRARIES ...] [LABELS ...] [TAGS ...])
#
# Builds the Catch2 program `name` and registers it with ctest: as `name`, or as one `name.TAG` for
# each of TAGS. The first tag also takes the test cases that have none of them, so none is lost.
# Tags are listed rather than discovered, because discovery runs the program, and a login node
# cannot run a GPU program.
function(voxfuse_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES;LABELS;TAGS")
  add_executable(${name} ${arg_SOURCES})
  voxfuse_configure_target(${name})
  target_link_libraries(${name} PRIVATE voxfuse_test_main ${arg_LIBRARIES})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

  set(entries "")
  if(arg_TAGS)
    list(JOIN arg_TAGS "]~[" excluded)
    set(untagged ",~[${excluded}]~[.]")
    foreach(tag IN LISTS arg_TAGS)
      add_test(NAME ${name}.${tag} COMMAND ${name} "[${tag}]${untagged}")
      list(APPEND entries ${name}.${tag})
      set(untagged "")
    endforeach()
  else()
    add_test(NAME ${name} COMMAND ${name})
    set(entries ${name})
  endif()
  set_tests_properties(
    ${entries}
    PROPERTIES LABELS "${arg_LABELS}"
               SKIP_RETURN_CODE ${VOXFUSE_SKIP_STATUS}
               FAIL_REGULAR_EXPRESSION "No tests ran")
endfunction()

# voxfuse_add_slow_test(program tag LABELS ...)
#
# Registers the hidden test cases of a program that have this tag. They run alone, as they may take
# most of the memory.
function(voxfuse_add_slow_test program tag)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "LABELS")
  add_test(NAME ${program}.${tag} COMMAND ${program} "[${tag}]")
  set_tests_properties(
    ${program}.${tag}
    PROPERTIES LABELS "${arg_LABELS}"
               RUN_SERIAL ON
               SKIP_RETURN_CODE ${VOXFUSE_SKIP_STATUS}
               FAIL_REGULAR_EXPRESSION "No tests ran")
endfunction()

add_subdirectory(support)
add_subdirectory(core)
add_subdirectory(package)
if(VOXFUSE_ENABLE_IO)
  add_subdirectory(io)
endif()
