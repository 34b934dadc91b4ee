# What the bindings share, and those for C and Fortran.

add_library(voxfuse_place OBJECT common/place.cpp)
voxfuse_configure_target(voxfuse_place)
target_include_directories(voxfuse_place PRIVATE .)
target_link_libraries(voxfuse_place PRIVATE voxfuse::voxfuse)

# Makes a shared library whole, with the host objects that it was given.
function(voxfuse_configure_binding target objects)
  target_include_directories(${objects} PRIVATE ${PROJECT_SOURCE_DIR}/bindings)
  target_sources(${target} PRIVATE $<TARGET_OBJECTS:voxfuse_place>)
  target_link_libraries(${target} PRIVATE $<BUILD_INTERFACE:voxfuse::io>)
  if(NOT APPLE)
    # The program may have a static Kokkos of its own.
    target_link_options(${target} PRIVATE LINKER:--exclude-libs,ALL)
  endif()
endfunction()

if(NOT voxfuse_has_c)
  return()
endif()

# Always shared, so that its users link nothing else.
voxfuse_add_host_objects(voxfuse_c_objects c/src/arrays.cpp c/src/interface.cpp c/src/networks.cpp)
target_include_directories(voxfuse_c_objects PRIVATE c/include)
target_compile_definitions(voxfuse_c_objects PRIVATE VOXFUSE_WITHOUT_KOKKOS)
set_target_properties(voxfuse_c_objects voxfuse_place PROPERTIES CXX_VISIBILITY_PRESET hidden)
add_library(voxfuse_c SHARED $<TARGET_OBJECTS:voxfuse_c_objects>)
add_library(voxfuse::c ALIAS voxfuse_c)
voxfuse_configure_binding(voxfuse_c voxfuse_c_objects)
target_include_directories(voxfuse_c INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/c/include>)
if(VOXFUSE_ENABLE_SANITIZERS)
  target_link_options(voxfuse_c INTERFACE -fsanitize=address,undefined)
endif()
if(VOXFUSE_ENABLE_MPI)
  target_compile_definitions(voxfuse_c_objects PRIVATE VOXFUSE_HAS_MPI)
  target_include_directories(voxfuse_c_objects PRIVATE ${PROJECT_SOURCE_DIR}/mpi/include)
  target_link_libraries(voxfuse_c_objects PRIVATE MPI::MPI_CXX)
  target_link_libraries(voxfuse_c PRIVATE $<BUILD_INTERFACE:voxfuse::mpi>)
endif()

if(NOT voxfuse_has_fortran)
  return()
endif()

set(modules ${CMAKE_CURRENT_BINARY_DIR}/modules)
add_library(voxfuse_fortran STATIC fortran/voxfuse_c.f90 fortran/voxfuse.f90)
add_library(voxfuse::fortran ALIAS voxfuse_fortran)
voxfuse_configure_fortran(voxfuse_fortran)
set_target_properties(voxfuse_fortran PROPERTIES Fortran_MODULE_DIRECTORY ${modules})
target_include_directories(voxfuse_fortran PRIVATE fortran INTERFACE $<BUILD_INTERFACE:${modules}>)
target_link_libraries(voxfuse_fortran PUBLIC voxfuse::c)
