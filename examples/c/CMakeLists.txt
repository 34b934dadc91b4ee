cmake_minimum_required(VERSION 3.22)
project(shortest LANGUAGES C)

find_package(voxfuse REQUIRED COMPONENTS c)
add_executable(shortest shortest.c)
target_link_libraries(shortest PRIVATE voxfuse::c)
