# Compiler settings. They stay inside this project when it is part of another.

include(GNUInstallDirs)

get_property(multi_config GLOBAL PROPERTY GENERATOR_IS_MULTI_CONFIG)
if(NOT multi_config AND NOT CMAKE_BUILD_TYPE)
  if(PROJECT_IS_TOP_LEVEL)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Release, RelWithDebInfo or Debug" FORCE)
  else()
    # The build type is the parent's to choose, but kernels without optimisation are of no use.
    set(CMAKE_CXX_FLAGS "${CMAKE_CXX_FLAGS_RELEASE} ${CMAKE_CXX_FLAGS}")
  endif()
endif()

set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF) # nvcc_wrapper cannot scan, and there are no modules
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
if(NOT DEFINED CMAKE_POSITION_INDEPENDENT_CODE)
  set(CMAKE_POSITION_INDEPENDENT_CODE ON) # so that the static library can go into a shared one
endif()

# Settings that every compiled target of this project shares.
function(voxfuse_configure_target target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_compile_options(${target} PRIVATE -Wall -Wextra)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
    target_compile_options(${target} PRIVATE -Wno-restrict) # false alarms on "text" + std::string
  endif()
  if(CMAKE_CXX_COMPILER_ID STREQUAL "IntelLLVM")
    # Its default reorders sums and flushes subnormal numbers. Some targets then allow more fusing.
    target_compile_options(${target} PRIVATE -fp-model=precise -Wno-overriding-option)
  endif()
  if(Kokkos_ENABLE_SYCL)
    target_compile_definitions(${target} PRIVATE VOXFUSE_SHORT_PROGRAMS) # see backends/sycl
  endif()
  if(VOXFUSE_WARNINGS_AS_ERRORS)
    target_compile_options(${target} PRIVATE -Werror)
  endif()
  if(VOXFUSE_ENABLE_SANITIZERS)
    voxfuse_sanitize(${target})
  endif()
endfunction()

# Parsing Kokkos, Catch2 and nlohmann_json takes most of each file's time, above all in nvcc. So a
# target's files are compiled in units of so many, unless CMAKE_UNITY_BUILD is set.
function(voxfuse_compile_in_units target files)
  if(NOT DEFINED CMAKE_UNITY_BUILD)
    set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE ${files})
  endif()
endfunction()

# The flags pass on to all that includes the library's headers. Other test code, such as the
# reference, stays as fast as it was.
function(voxfuse_sanitize target)
  set(sanitizers -fsanitize=address,undefined)
  target_link_options(${target} PUBLIC ${sanitizers})
  if(target MATCHES "test")
    return()
  endif()
  target_compile_options(${target} PUBLIC ${sanitizers} -fno-sanitize-recover=all -Og -g1)
  # Empty, as Kokkos defines it. Its checks are in its headers.
  target_compile_definitions(${target} PUBLIC KOKKOS_ENABLE_DEBUG_BOUNDS_CHECK= _GLIBCXX_ASSERTIONS)
endfunction()

# For a target that does not include Kokkos. These two compilers would take it for GPU code too.
function(voxfuse_compile_for_host target)
  if(CMAKE_CXX_COMPILER MATCHES "nvcc_wrapper$")
    target_compile_options(${target} PRIVATE --host-only)
  elseif(CMAKE_CXX_COMPILER MATCHES "hipcc$")
    target_compile_options(${target} PRIVATE "SHELL:-x c++")
  endif()
endfunction()

# Lets an installed binary find voxfuse's libraries beside it, and the others where they were.
function(voxfuse_set_install_rpath target destination)
  file(RELATIVE_PATH to_libraries ${destination} ${CMAKE_INSTALL_FULL_LIBDIR})
  if(APPLE)
    set(origin @loader_path)
  else()
    set(origin $ORIGIN)
  endif()
  set_property(TARGET ${target} APPEND PROPERTY INSTALL_RPATH ${origin}/${to_libraries})
  set_target_properties(${target} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
endfunction()

function(voxfuse_configure_fortran target)
  if(CMAKE_Fortran_COMPILER_ID STREQUAL "GNU")
    target_compile_options(${target} PRIVATE -std=f2018 -Wall -Wextra
                                             $<$<BOOL:${VOXFUSE_WARNINGS_AS_ERRORS}>:-Werror>)
  endif()
endfunction()
