#!/usr/bin/env bash
# When and how the scripts build a Kokkos with OpenMP. pip is given a folder with a mock archive.
# shellcheck source=tests/package/common.sh
source "$(dirname "$0")/common.sh"
export VOXFUSE_BUILD_DIR=$scratch PIP_NO_INDEX=1 PIP_FIND_LINKS=$scratch/index
unset VOXFUSE_NO_INSTALL
# shellcheck source=scripts/setup.sh
source "$root/scripts/setup.sh"
have_pip && have cmake || exit 77

# replaces FOLDER DEVICES [cmake arguments]
replaces() {
  printf '%s\n' "$1" "$2" '' >kokkos.txt
  has_default_serial_kokkos "${@:3}"
}

debian=/usr/lib/x86_64-linux-gnu/cmake/Kokkos
echo Kokkos_ROOT= >environment.txt
expect_status 0 replaces $debian SERIAL
expect_status 1 replaces $debian 'OPENMP SERIAL'
expect_status 1 replaces /usr/local/lib/cmake/Kokkos SERIAL
expect_status 1 replaces $debian SERIAL -DKokkos_DIR=$debian
echo Kokkos_ROOT=/usr >environment.txt
expect_status 1 replaces $debian SERIAL

# publish CMAKE_LINE: makes the archive and prints its hash.
publish() {
  local top=${kokkos_archive/==/-}
  mkdir -p index "$top/external/kokkos"
  printf '%s\n' 'Metadata-Version: 2.1' "Name: ${top%-*}" "Version: ${top##*-}" >"$top/PKG-INFO"
  printf '%s\n' '[build-system]' 'requires = ["scikit-build"]' \
    'build-backend = "setuptools.build_meta"' >"$top/pyproject.toml"
  echo "open('$scratch/setup_ran', 'w')" >"$top/setup.py"
  printf '%s\n' 'cmake_minimum_required(VERSION 3.22)' 'project(mock NONE)' "$1" \
    >"$top/external/kokkos/CMakeLists.txt"
  tar -czf "index/$top.tar.gz" "$top"
  sha256sum "index/$top.tar.gz" | cut -d' ' -f1
}

expect_fallback() {
  expect_status 1 make_openmp_kokkos "$scratch/kokkos" c++
  expect_text err "uses one core: $1"
}

expect_fallback 'pip could not download'

hash=$(publish 'message(FATAL_ERROR broken)')
expect_fallback 'pip could not download'
expect_text kokkos-work/log 'DO NOT MATCH THE HASHES'

kokkos_archive_sha256=$hash
VOXFUSE_NO_INSTALL=1 expect_fallback VOXFUSE_NO_INSTALL
expect_fallback 'one with OpenMP did not compile'

# shellcheck disable=SC2016
kokkos_archive_sha256=$(publish 'install(FILES CMakeLists.txt DESTINATION ${Kokkos_ENABLE_OPENMP})')
expect_fallback 'one with OpenMP did not compile'
rm -r kokkos-work
expect_status 0 make_openmp_kokkos "$scratch/kokkos" c++
expect_status 0 test -f kokkos/ON/CMakeLists.txt
expect_status 1 test -e setup_ran

rm -r index
expect_status 0 make_openmp_kokkos "$scratch/kokkos" c++
