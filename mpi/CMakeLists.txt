add_library(voxfuse_mpi src/communicator.cpp src/device_memory.cpp)
add_library(voxfuse::mpi ALIAS voxfuse_mpi)
voxfuse_configure_target(voxfuse_mpi)
voxfuse_compile_in_units(voxfuse_mpi 12)
target_include_directories(
  voxfuse_mpi
  PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  PRIVATE ${PROJECT_SOURCE_DIR}/core/src ${PROJECT_SOURCE_DIR}/backends)
target_link_libraries(voxfuse_mpi PUBLIC voxfuse::voxfuse MPI::MPI_CXX)
