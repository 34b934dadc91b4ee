cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES CXX)

set(CMAKE_CXX_EXTENSIONS OFF) # as Kokkos asks

find_package(voxfuse REQUIRED)

add_executable(consumer consumer.cpp)
target_link_libraries(consumer PRIVATE voxfuse::voxfuse)
