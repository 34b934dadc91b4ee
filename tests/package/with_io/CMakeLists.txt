# A user of voxfuse::io who has enabled no C compiler and has not looked for HDF5.
cmake_minimum_required(VERSION 3.22)
project(with_io LANGUAGES CXX)

set(CMAKE_CXX_EXTENSIONS OFF)

find_package(voxfuse REQUIRED)

add_executable(with_io with_io.cpp)
target_link_libraries(with_io PRIVATE voxfuse::io)
