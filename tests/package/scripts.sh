#!/usr/bin/env bash
# How scripts/run.sh and scripts/test.sh stop when they cannot set up.
# shellcheck source=tests/package/common.sh
source "$(dirname "$0")/common.sh"
# shellcheck source=/dev/null
source "$1"

export VOXFUSE_NO_INSTALL=1 VOXFUSE_BUILD_DIR=relative/build Kokkos_DIR=${kokkos_dir:?}
unset Kokkos_ROOT

hide() { printf -- '-DCMAKE_DISABLE_FIND_PACKAGE_%s=ON ' "$@"; }

VOXFUSE_CMAKE_ARGS=$(hide HDF5 Catch2) expect_status 2 "$root/scripts/test.sh"
expect_text err 'may not install it here: HDF5 Catch2 '
expect_text err 'apt-get install libhdf5-dev'

# The command line needs no Catch2, and standard output is left to it.
VOXFUSE_CMAKE_ARGS=$(hide HDF5 Catch2) expect_status 2 "$root/scripts/run.sh" --help
expect_text err 'may not install it here: HDF5 voxfuse:'
[[ ! -s out ]] || fail "the set-up wrote to standard output: $(<out)"
[[ -f relative/build/CMakeCache.txt ]] || fail "VOXFUSE_BUILD_DIR was not taken from the caller"

# A newly named Kokkos replaces the cached one, and there is no falling back from it.
mkdir empty
Kokkos_ROOT=$scratch/empty expect_status 2 "$root/scripts/run.sh"
expect_text err 'Kokkos_ROOT has changed'
expect_text err 'no Kokkos is installed there'

CXX=no-such-compiler expect_status 2 "$root/scripts/run.sh"
expect_text err 'CXX is no-such-compiler'
