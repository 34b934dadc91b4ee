#!/usr/bin/env bash
# Installs this build, and runs the example against it: mpi.sh TOOLCHAIN LAUNCHER...
# shellcheck source=tests/package/common.sh
source "$(dirname "$0")/common.sh"
# shellcheck source=/dev/null
source "$1"

"${cmake:?}" --install "${build:?}" --prefix "$scratch/prefix"
configure() { "$cmake" -S "$root/examples/mpi" -DCMAKE_PREFIX_PATH="$scratch/prefix" "$@"; }

configure -B heat
"$cmake" --build heat
expect_status 0 "${@:2}" 3 heat/heat
expect_text out 'on 3 ranks'

expect_status 1 configure -B without -DCMAKE_DISABLE_FIND_PACKAGE_MPI=ON
expect_text err 'voxfuse::mpi needs MPI'
