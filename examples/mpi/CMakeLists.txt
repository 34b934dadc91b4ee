cmake_minimum_required(VERSION 3.22)
project(heat LANGUAGES CXX)

set(CMAKE_CXX_EXTENSIONS OFF) # as Kokkos asks

find_package(voxfuse REQUIRED COMPONENTS mpi)

add_executable(heat heat.cpp)
target_link_libraries(heat PRIVATE voxfuse::mpi)
