# The example, with voxfuse built as a part of it.
cmake_minimum_required(VERSION 3.22)
project(embedded LANGUAGES CXX)

if(VOXFUSE_URL)
  include(FetchContent)
  FetchContent_Declare(voxfuse GIT_REPOSITORY ${VOXFUSE_URL} GIT_TAG main)
  FetchContent_MakeAvailable(voxfuse)
else()
  add_subdirectory(${VOXFUSE_FOLDER} voxfuse)
endif()

add_executable(consumer ../../../examples/consumer/consumer.cpp)
target_link_libraries(consumer PRIVATE voxfuse::voxfuse)

if(TARGET consumer_example OR TARGET voxfuse_cli)
  message(FATAL_ERROR "voxfuse built more than its library for a project that did not ask.")
endif()
if(CMAKE_RUNTIME_OUTPUT_DIRECTORY OR CMAKE_POSITION_INDEPENDENT_CODE)
  message(FATAL_ERROR "voxfuse's settings reached its parent project.")
endif()
