#!/usr/bin/env bash
# An ONNX in a prefix of its own, whose package does not name its headers, as in ONNX 1.19 and 1.20.
# shellcheck source=tests/package/common.sh
source "$(dirname "$0")/common.sh"
# shellcheck source=/dev/null
source "$1"

package=$scratch/prefix/lib/cmake/ONNX
mkdir -p "$package" prefix/include/onnx probe
echo 'constexpr int from_the_prefix = 0;' >prefix/include/onnx/onnx_pb.h
echo 'add_library(ONNX::onnx_proto INTERFACE IMPORTED)' >"$package/ONNXConfig.cmake"
echo 'set(PACKAGE_VERSION_COMPATIBLE TRUE)' >"$package/ONNXConfigVersion.cmake"

printf '%s\n' '#include <onnx/onnx_pb.h>' 'int main() { return from_the_prefix; }' >probe/probe.cpp
cat >probe/CMakeLists.txt <<END
cmake_minimum_required(VERSION 3.22)
project(probe CXX)
add_library(protobuf::libprotobuf INTERFACE IMPORTED)
include("$root/cmake/OnnxMessages.cmake")
add_executable(probe probe.cpp)
target_link_libraries(probe PRIVATE voxfuse::onnx_messages)
END
"${cmake:?}" -S probe -B probe/build -DCMAKE_PREFIX_PATH="$scratch/prefix"
"$cmake" --build probe/build
