add_library(
  voxfuse
  src/version.cpp)
add_library(voxfuse::voxfuse ALIAS voxfuse)
voxfuse_configure_target(voxfuse)
target_include_directories(
  voxfuse
  PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  PRIVATE ${CMAKE_CURRENT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/backends)
target_link_libraries(voxfuse PUBLIC Kokkos::kokkos)
set_source_files_properties(src/version.cpp PROPERTIES COMPILE_DEFINITIONS
                                                       VOXFUSE_VERSION="${PROJECT_VERSION}")
