# Finds every dependency before it fails, so that one message names all that are missing.
# It leaves files in the build folder for scripts/: missing.txt, optional.txt, kokkos.txt and
# hdf5.txt.

include(${CMAKE_CURRENT_LIST_DIR}/RepairKokkos.cmake)

set(missing "")
file(REMOVE ${PROJECT_BINARY_DIR}/missing.txt ${PROJECT_BINARY_DIR}/optional.txt
     ${PROJECT_BINARY_DIR}/kokkos.txt ${PROJECT_BINARY_DIR}/hdf5.txt)

macro(voxfuse_find package)
  find_package(${package} QUIET ${ARGN})
  if(NOT ${package}_FOUND)
    list(APPEND missing ${package})
  endif()
endmacro()

# CMake would otherwise find the same HDF5 again, be it serial or parallel.
function(voxfuse_forget_hdf5)
  get_property(cached DIRECTORY PROPERTY CACHE_VARIABLES)
  list(FILTER cached INCLUDE REGEX "^HDF5_C_(COMPILER_EXECUTABLE$|LIBRARY|INCLUDE)")
  foreach(name IN LISTS cached)
    unset(${name} CACHE)
  endforeach()
endfunction()

set(kokkos_root "${Kokkos_ROOT}")
if(NOT kokkos_root)
  cmake_path(CONVERT "$ENV{Kokkos_ROOT}" TO_CMAKE_PATH_LIST kokkos_root)
endif()
if(TARGET Kokkos::kokkos)
  # A parent project has found Kokkos, or builds it.
elseif(kokkos_root)
  # Falling back to another Kokkos would silently turn a GPU build into a CPU build.
  find_package(Kokkos QUIET CONFIG PATHS ${kokkos_root} NO_DEFAULT_PATH)
  if(NOT Kokkos_FOUND)
    message(FATAL_ERROR "Kokkos_ROOT is ${kokkos_root}, but no Kokkos is installed there.")
  endif()
else()
  voxfuse_find(Kokkos CONFIG HINTS ENV KOKKOS_ROOT)
endif()

if(VOXFUSE_ENABLE_MPI AND NOT TARGET MPI::MPI_CXX)
  set(MPI_CXX_SKIP_MPICXX ON) # the C++ bindings, which MPI 3 removed
  voxfuse_find(MPI 3 COMPONENTS CXX)
endif()

set(hdf5_advice "")
if(VOXFUSE_ENABLE_IO)
  if(DEFINED voxfuse_had_mpi AND NOT voxfuse_had_mpi STREQUAL VOXFUSE_ENABLE_MPI)
    voxfuse_forget_hdf5()
  endif()
  set(voxfuse_had_mpi ${VOXFUSE_ENABLE_MPI} CACHE INTERNAL "At the last search for HDF5")
  if(VOXFUSE_ENABLE_MPI)
    set(HDF5_PREFER_PARALLEL ON)
  endif()
  # Without this, FindHDF5 fails where the library has another name, as Debian's HDF5 2 does.
  set(HDF5_hdf5_LIBRARY "")
  voxfuse_find(HDF5 1.10 COMPONENTS C)
  if(HDF5_IS_PARALLEL STREQUAL "NONE") # FindHDF5's word for unknown, which counts as true
    set(HDF5_IS_PARALLEL OFF)
  endif()
  if(HDF5_FOUND AND HDF5_IS_PARALLEL)
    voxfuse_find(MPI COMPONENTS C)
  elseif(VOXFUSE_ENABLE_MPI)
    list(REMOVE_ITEM missing HDF5)
    list(APPEND missing parallel-HDF5)
    string(CONCAT hdf5_advice
           "With VOXFUSE_ENABLE_MPI, voxfuse::io needs an HDF5 that was built with that MPI "
           "(libhdf5-openmpi-dev, or Spack's hdf5+mpi); HDF5_ROOT names it. ")
    voxfuse_forget_hdf5()
    unset(HDF5_DIR CACHE)
  endif()
  file(WRITE ${PROJECT_BINARY_DIR}/hdf5.txt "${HDF5_INCLUDE_DIRS}\n")
  voxfuse_find(nlohmann_json 3.10 CONFIG)
  voxfuse_find(CLI11 2.1 CONFIG)
endif()

set(voxfuse_has_onnx OFF)
if(VOXFUSE_ENABLE_IO AND VOXFUSE_ENABLE_ONNX)
  if(VOXFUSE_STATIC_ONNX)
    include(${CMAKE_CURRENT_LIST_DIR}/StaticOnnx.cmake)
  else()
    include(${CMAKE_CURRENT_LIST_DIR}/OnnxMessages.cmake)
  endif()
  if(TARGET voxfuse::onnx_messages)
    set(voxfuse_has_onnx ON)
  elseif(VOXFUSE_ENABLE_ONNX STREQUAL "AUTO")
    file(WRITE ${PROJECT_BINARY_DIR}/optional.txt "ONNX\nProtobuf\n")
    message(STATUS "voxfuse: ONNX or protobuf was not found, so this build reads no models")
  else()
    list(APPEND missing ONNX Protobuf)
  endif()
endif()

# voxfuse_note_optional(name target)
#
# For a library that only the command line uses.
macro(voxfuse_note_optional name target)
  if(NOT TARGET ${target} AND VOXFUSE_ENABLE_${name} STREQUAL "AUTO")
    file(APPEND ${PROJECT_BINARY_DIR}/optional.txt "${name}\n")
    message(STATUS "voxfuse: the ${name} library was not found, so this build lacks that format")
  elseif(NOT TARGET ${target})
    list(APPEND missing ${name})
  endif()
endmacro()

if(VOXFUSE_ENABLE_IO AND VOXFUSE_ENABLE_NIFTI)
  # Debian's NIFTIConfig.cmake names files that are not there.
  find_path(VOXFUSE_NIFTI_INCLUDE nifti2_io.h PATH_SUFFIXES nifti)
  find_library(VOXFUSE_NIFTI_LIBRARY nifti2)
  find_library(VOXFUSE_ZNZ_LIBRARY znz)
  find_package(ZLIB QUIET)
  if(VOXFUSE_NIFTI_INCLUDE AND VOXFUSE_NIFTI_LIBRARY AND VOXFUSE_ZNZ_LIBRARY AND ZLIB_FOUND)
    add_library(voxfuse::nifti_library INTERFACE IMPORTED)
    target_include_directories(voxfuse::nifti_library INTERFACE ${VOXFUSE_NIFTI_INCLUDE})
    target_link_libraries(voxfuse::nifti_library INTERFACE ${VOXFUSE_NIFTI_LIBRARY}
                                                           ${VOXFUSE_ZNZ_LIBRARY} ZLIB::ZLIB)
  endif()
  voxfuse_note_optional(NIFTI voxfuse::nifti_library)
endif()
if(VOXFUSE_ENABLE_IO AND VOXFUSE_ENABLE_PNG)
  find_package(PNG 1.6 QUIET)
  voxfuse_note_optional(PNG PNG::PNG)
endif()

if(VOXFUSE_ENABLE_TESTS)
  voxfuse_find(Catch2 CONFIG)
endif()

if(missing)
  list(REMOVE_DUPLICATES missing)
  list(JOIN missing "\n" lines)
  file(WRITE ${PROJECT_BINARY_DIR}/missing.txt "${lines}\n")
  list(JOIN missing ", " names)
  message(
    FATAL_ERROR
      "voxfuse did not find: ${names}. Install them, or add their prefixes to CMAKE_PREFIX_PATH. "
      "${hdf5_advice}"
      "The library alone needs only Kokkos: -DVOXFUSE_ENABLE_IO=OFF -DVOXFUSE_ENABLE_TESTS=OFF. "
      "docs/install.md lists the versions.")
endif()

# Debian 12's Kokkos reports the version of Trilinos, 13.2, which passes.
if(Kokkos_VERSION AND Kokkos_VERSION VERSION_LESS 3.4)
  message(FATAL_ERROR "voxfuse needs Kokkos 3.4 or later; ${Kokkos_DIR} is ${Kokkos_VERSION}.")
endif()
if(Kokkos_COMPILE_LANGUAGE AND NOT Kokkos_COMPILE_LANGUAGE STREQUAL "CXX"
   AND NOT Kokkos_ENABLE_MULTIPLE_CMAKE_LANGUAGES)
  message(
    FATAL_ERROR
      "The Kokkos in ${Kokkos_DIR} compiles as CMake's ${Kokkos_COMPILE_LANGUAGE} language, and "
      "voxfuse compiles as CXX. Use a Kokkos without Kokkos_ENABLE_COMPILE_AS_CMAKE_LANGUAGE "
      "(in Spack, ~cmake_lang).")
endif()
voxfuse_repair_kokkos()

# A parallel hdf5.h includes mpi.h, and HDF5's target does not say where that is.
if(VOXFUSE_ENABLE_IO AND HDF5_IS_PARALLEL)
  target_link_libraries(HDF5::HDF5 INTERFACE MPI::MPI_C)
  target_compile_definitions(HDF5::HDF5 INTERFACE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
endif()

# Kokkos' launcher redirects to nvcc only if the compiler follows it directly, so ccache or the
# like in between would hand CUDA sources to the host compiler.
get_property(launch_rule GLOBAL PROPERTY RULE_LAUNCH_COMPILE)
if(CMAKE_CXX_COMPILER_LAUNCHER AND launch_rule MATCHES "kokkos_launch_compiler")
  message(STATUS "voxfuse: ignoring CMAKE_CXX_COMPILER_LAUNCHER; it needs nvcc_wrapper as compiler")
  set(CMAKE_CXX_COMPILER_LAUNCHER "")
endif()

list(JOIN Kokkos_DEVICES " " devices)
list(JOIN Kokkos_ARCH " " architectures)
file(WRITE ${PROJECT_BINARY_DIR}/kokkos.txt "${Kokkos_DIR}\n${devices}\n${architectures}\n")
message(STATUS "voxfuse: Kokkos (${devices}) from ${Kokkos_DIR}")
