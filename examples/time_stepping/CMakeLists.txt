cmake_minimum_required(VERSION 3.22)
project(time_stepping LANGUAGES CXX)

set(CMAKE_CXX_EXTENSIONS OFF) # as Kokkos asks

find_package(voxfuse REQUIRED COMPONENTS onnx)

add_executable(time_stepping time_stepping.cpp)
target_link_libraries(time_stepping PRIVATE voxfuse::io)
