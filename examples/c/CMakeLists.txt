cmake_minimum_required(VERSION 3.22)
project(shortest LANGUAGES C)

find_package(voxfuse REQUIRED COMPONENTS c)
add_executable(shortest shortest.c)
target_link_libraries(shortest PRIVATE voxfuse::c)

option(ON_GPU "Also build on_gpu, for a voxfuse that was built with CUDA" OFF)
if(ON_GPU)
  find_package(CUDAToolkit REQUIRED)
  add_executable(on_gpu on_gpu.c)
  target_link_libraries(on_gpu PRIVATE voxfuse::c CUDA::cudart)
endif()
