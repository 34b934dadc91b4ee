cmake_minimum_required(VERSION 3.22)
project(online_training LANGUAGES CXX)

set(CMAKE_CXX_EXTENSIONS OFF) # as Kokkos asks

find_package(voxfuse REQUIRED)

add_executable(online_training online_training.cpp)
target_link_libraries(online_training PRIVATE voxfuse::voxfuse)
