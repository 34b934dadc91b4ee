cmake_minimum_required(VERSION 3.22)
project(
  voxfuse
  VERSION 0.1.0
  DESCRIPTION "Fused 3D convolution on Kokkos"
  LANGUAGES CXX)

option(VOXFUSE_ENABLE_IO "Build voxfuse::io and the command line (needs HDF5)"
       ${PROJECT_IS_TOP_LEVEL})
set(VOXFUSE_ENABLE_ONNX AUTO CACHE STRING "Read ONNX models (needs ONNX, protobuf): ON, OFF or AUTO")
set(VOXFUSE_ENABLE_NIFTI AUTO CACHE STRING "Read and write NIfTI (needs nifti_clib): ON, OFF or AUTO")
set(VOXFUSE_ENABLE_PNG AUTO CACHE STRING "Draw previews (needs libpng): ON, OFF or AUTO")
option(VOXFUSE_STATIC_ONNX "Link ONNX and protobuf statically into the command line" OFF)
option(VOXFUSE_ENABLE_MPI "Build voxfuse::mpi (needs MPI, and with voxfuse::io a parallel HDF5)" OFF)
set(VOXFUSE_ENABLE_C OFF CACHE STRING "Build voxfuse::c: ON, OFF or AUTO")
set(VOXFUSE_ENABLE_FORTRAN OFF CACHE STRING "Build voxfuse::fortran and voxfuse::c: ON, OFF or AUTO")
set(VOXFUSE_ENABLE_PYTHON OFF CACHE STRING "Build the Python package (needs nanobind): ON, OFF or AUTO")
option(VOXFUSE_ENABLE_TESTS "Build the tests (needs Catch2)" ${PROJECT_IS_TOP_LEVEL})
option(VOXFUSE_ENABLE_PACKAGE_TESTS "Also test the ways to use voxfuse from another project" OFF)
option(VOXFUSE_ENABLE_INSTALL "Generate the install rules" ON)
option(VOXFUSE_ENABLE_SANITIZERS "Check addresses, undefined behaviour and bounds, on a CPU" OFF)
option(VOXFUSE_WARNINGS_AS_ERRORS "Fail on compiler warnings in voxfuse's own sources" OFF)

if(VOXFUSE_ENABLE_IO)
  enable_language(C) # CMake's search for HDF5 compiles a C file
endif()

include(cmake/Settings.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Bindings.cmake)

add_subdirectory(core)
add_subdirectory(backends)
if(VOXFUSE_ENABLE_MPI)
  add_subdirectory(mpi)
endif()
if(VOXFUSE_ENABLE_IO)
  add_subdirectory(io)
endif()
if(voxfuse_has_c OR voxfuse_has_python)
  add_subdirectory(bindings)
endif()
if(voxfuse_has_python)
  add_subdirectory(python)
endif()
if(VOXFUSE_ENABLE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(VOXFUSE_ENABLE_INSTALL)
  include(cmake/Install.cmake)
endif()
