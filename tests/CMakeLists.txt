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

set(VOXFUSE_TEST_LAUNCHER ""
    CACHE STRING "Starts test programs, with `-n RANKS` added: srun or mpirun, and their flags")
separate_arguments(launcher UNIX_COMMAND "${VOXFUSE_TEST_LAUNCHER}")
set(voxfuse_on_one_rank "")
if(launcher)
  set(voxfuse_on_one_rank ${launcher} -n 1)
  set(voxfuse_mpi_launcher ${launcher} -n)
else()
  set(voxfuse_mpi_launcher ${MPIEXEC_EXECUTABLE} ${MPIEXEC_PREFLAGS} ${MPIEXEC_NUMPROC_FLAG})
endif()

if(VOXFUSE_ENABLE_MPI)
  add_custom_target(mpi_test_programs) # all that the tests labelled `mpi` run
endif()

# Assertions are slow to optimise and gain nothing by it. The time of a test is in the library and
# the reference.
function(voxfuse_compile_as_tests target)
  voxfuse_compile_in_units(${target} 16)
  if(NOT has_gpu) # nvcc_wrapper warns of a second level
    target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O1>)
  endif()
endfunction()

# voxfuse_label_mpi_tests(test ... NEEDS target ...)
#
# For tests that start ranks, as in `${voxfuse_mpi_launcher} 4 program`.
function(voxfuse_label_mpi_tests)
  cmake_parse_arguments(PARSE_ARGV 0 arg "" "" "NEEDS")
  add_dependencies(mpi_test_programs ${arg_NEEDS})
  # Open MPI 4 and 5 otherwise refuse root, and more ranks than cores.
  set(environment
      OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1
      PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe OMPI_MCA_mpi_yield_when_idle=1
      OMP_NUM_THREADS=1)
  set_tests_properties(
    ${arg_UNPARSED_ARGUMENTS}
    PROPERTIES LABELS mpi
               ENVIRONMENT "${environment}"
               PROCESSORS 4
               SKIP_RETURN_CODE ${VOXFUSE_SKIP_STATUS}
               FAIL_REGULAR_EXPRESSION "No tests ran"
               TIMEOUT 900) # ends a hang
endfunction()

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
  voxfuse_compile_as_tests(${name})
  target_link_libraries(${name} PRIVATE voxfuse_test_main ${arg_LIBRARIES})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

  set(entries "")
  if(arg_TAGS)
    list(JOIN arg_TAGS "]~[" excluded)
    set(untagged ",~[${excluded}]~[.]")
    foreach(tag IN LISTS arg_TAGS)
      add_test(NAME ${name}.${tag}
               COMMAND ${voxfuse_on_one_rank} $<TARGET_FILE:${name}> "[${tag}]${untagged}")
      list(APPEND entries ${name}.${tag})
      set(untagged "")
    endforeach()
  else()
    add_test(NAME ${name} COMMAND ${voxfuse_on_one_rank} $<TARGET_FILE:${name}>)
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
  add_test(NAME ${program}.${tag}
           COMMAND ${voxfuse_on_one_rank} $<TARGET_FILE:${program}> "[${tag}]")
  set_tests_properties(
    ${program}.${tag}
    PROPERTIES LABELS "${arg_LABELS}"
               RUN_SERIAL ON
               SKIP_RETURN_CODE ${VOXFUSE_SKIP_STATUS}
               FAIL_REGULAR_EXPRESSION "No tests ran")
endfunction()

# voxfuse_add_script_test(name NEEDS file ... LABELS ... COMMAND ...)
#
# For a test that needs files or programs from outside the build folder. It reports as skipped on a
# node that lacks one.
function(voxfuse_add_script_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "NEEDS;LABELS;COMMAND")
  add_test(NAME ${name} COMMAND sh ${PROJECT_BINARY_DIR}/tests/if_present.sh ${VOXFUSE_SKIP_STATUS}
                                ${arg_NEEDS} -- ${arg_COMMAND})
  set_tests_properties(${name} PROPERTIES LABELS "${arg_LABELS}" SKIP_RETURN_CODE
                                          ${VOXFUSE_SKIP_STATUS})
endfunction()
configure_file(support/if_present.sh if_present.sh COPYONLY)

configure_file(support/environment.cmake environment.cmake COPYONLY)
set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES
                                       ${CMAKE_CURRENT_BINARY_DIR}/environment.cmake)

add_subdirectory(support)
add_subdirectory(core)
if(VOXFUSE_ENABLE_MPI)
  add_subdirectory(mpi)
endif()
add_subdirectory(package)
if(VOXFUSE_ENABLE_IO)
  add_subdirectory(io)
endif()
if(voxfuse_has_c)
  add_subdirectory(bindings)
endif()
if(voxfuse_has_python)
  add_subdirectory(python)
endif()
