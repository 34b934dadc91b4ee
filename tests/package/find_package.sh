#!/usr/bin/env bash
# Installs this build, moves the installed tree, and uses it from projects outside the checkout.
# shellcheck source=tests/package/common.sh
source "$(dirname "$0")/common.sh"
# shellcheck source=/dev/null
source "$1"

"${cmake:?}" --install "${build:?}" --prefix "$scratch/first"
prefix="$scratch/moved here"
mv first "$prefix"
# The scripts may have built Kokkos inside the build folder.
if grep -rIhF -e "$scratch/first" -e "$root/" -e "$build/" "$prefix" | grep -vF "${kokkos_dir:?}"; then
  fail "the installed files name the first prefix, the checkout or the build folder"
fi

configure() { "$cmake" -S "$1" -B "$1/build" -DCMAKE_PREFIX_PATH="$prefix" "${@:2}"; }

cp -R "$root/examples/consumer" "$root/tests/package/with_io" .
for project in consumer with_io; do
  configure $project
  "$cmake" --build $project/build
  $project/build/$project
done

if [[ ${has_onnx:?} == ON ]]; then
  cp -R "$root/examples/time_stepping" .
  configure time_stepping
  "$cmake" --build time_stepping/build
  time_stepping/build/time_stepping time_stepping/rate.onnx
fi

# The installed program reads the file that the installed library wrote.
expect_status 0 "$prefix/bin/voxfuse" inspect tensor.h5:/ones --json
expect_text out '"sum"'

# probe LINE...: configures a project of those lines.
probe() {
  rm -rf probe
  mkdir probe
  printf '%s\n' 'cmake_minimum_required(VERSION 3.22)' 'project(probe CXX)' "$@" \
    >probe/CMakeLists.txt
  configure probe
}

expect_status 0 probe 'find_package(voxfuse 0.1 REQUIRED COMPONENTS io)' \
  'find_package(voxfuse REQUIRED OPTIONAL_COMPONENTS fft)'
expect_status 1 probe 'find_package(voxfuse REQUIRED COMPONENTS fft)'
expect_text err "no component 'fft'"
expect_status 1 probe 'add_library(Kokkos::kokkos INTERFACE IMPORTED)' 'set(Kokkos_DEVICES HPX)' \
  'find_package(voxfuse REQUIRED)'
expect_text err 'voxfuse was built for Kokkos'
