cmake_minimum_required(VERSION 3.22)
project(burgers LANGUAGES Fortran)

find_package(voxfuse REQUIRED COMPONENTS fortran)
add_executable(burgers burgers.f90)
target_link_libraries(burgers PRIVATE voxfuse::fortran)
