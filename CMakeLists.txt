cmake_minimum_required(VERSION 3.22)
project(voxfuse VERSION 0.1.0 LANGUAGES CXX)

option(VOXFUSE_ENABLE_IO "Build voxfuse::io and the command line (needs HDF5)" ON)
option(VOXFUSE_ENABLE_TESTS "Build the tests (needs Catch2)" ${PROJECT_IS_TOP_LEVEL})

set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

find_package(Kokkos REQUIRED)
if(NOT TARGET Kokkos::kokkos)
  add_library(Kokkos::kokkos INTERFACE IMPORTED)
  set_target_properties(Kokkos::kokkos PROPERTIES INTERFACE_LINK_LIBRARIES trilinos_kokkoscore)
endif()
if(TARGET trilinos_kokkoscore)
  set_target_properties(Kokkos::kokkos trilinos_kokkoscore
                        PROPERTIES INTERFACE_INCLUDE_DIRECTORIES /usr/include/trilinos)
endif()

# Settings that every target of this project shares.
function(voxfuse_configure_target target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_compile_options(${target} PRIVATE -Wall -Wextra)
endfunction()

add_subdirectory(core)
add_subdirectory(backends)
if(VOXFUSE_ENABLE_IO AND EXISTS ${PROJECT_SOURCE_DIR}/io/CMakeLists.txt)
  add_subdirectory(io)
endif()
if(VOXFUSE_ENABLE_TESTS AND EXISTS ${PROJECT_SOURCE_DIR}/tests/CMakeLists.txt)
  enable_testing()
  add_subdirectory(tests)
endif()
