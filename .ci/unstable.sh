# shellcheck shell=bash
# A chroot of Debian unstable, for Kokkos 5, Catch2 3, a current HDF5, GCC and clang-tidy.
# Sourced by .ci/run, which sets $root, $cache, $jobs and $hdf5_plugins.

unstable=${cache:?}/unstable
unstable_packages=(ca-certificates ccache clang-tidy-22 cmake g++ git libcatch2-dev libcli11-dev
  libhdf5-dev libkokkos-dev libnifti2-dev libomp-22-dev libonnx-dev libpng-dev libprotobuf-dev
  ninja-build nlohmann-json3-dev python3 "${hdf5_plugins[@]:?}")

# Runs a command in the chroot, which sees the checkout, the test data and the CUDA toolkit under
# their usual paths. The mounts live in a namespace of their own and end with the command.
in_unstable() {
  local shared=(/dev /proc /sys /etc/hosts /etc/resolv.conf "$root")
  [[ -z ${VOXFUSE_TEST_DATA:-} ]] || shared+=("$VOXFUSE_TEST_DATA")
  [[ -z ${cuda_home:-} ]] || shared+=("$cuda_home")
  # shellcheck disable=SC2016
  unshare --mount bash -ec '
    top=$1; shift
    while [[ $1 != -- ]]; do
      if [[ -d $1 ]]; then mkdir -p "$top$1"; else touch "$top$1"; fi
      mount --rbind "$1" "$top$1"
      shift
    done
    shift
    exec chroot "$top" "$@"' - "$unstable" "${shared[@]}" -- \
    /usr/bin/env --ignore-environment --chdir="$root" PATH=/usr/sbin:/usr/bin HOME=/root \
    LANG=C.UTF-8 DEBIAN_FRONTEND=noninteractive CMAKE_BUILD_PARALLEL_LEVEL="${jobs:?}" \
    CCACHE_BASEDIR="$root" ${VOXFUSE_TEST_DATA:+"VOXFUSE_TEST_DATA=$VOXFUSE_TEST_DATA"} "$@"
}

install_in_unstable() {
  in_unstable apt-get -qq update
  in_unstable apt-get -qq install --no-install-recommends "$@" | tail -n 3
  in_unstable apt-get clean
}

# Makes the chroot, or brings the one in the cache up to the list of packages.
prepare_unstable() {
  local stamp=$unstable/.packages mirror
  if [[ -f $stamp && $(<"$stamp") == "${unstable_packages[*]}" ]]; then return; fi
  if [[ ! -f $stamp ]]; then
    apt_install debootstrap debian-archive-keyring
    apt_update
    # shellcheck disable=SC2016
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
    [[ -n $mirror ]] || fail "apt knows no Debian mirror to make the chroot from."
    rm -rf --one-file-system "$unstable"
    debootstrap --variant=minbase --include=ca-certificates unstable "$unstable" "$mirror" |
      tail -n 3
    touch "$stamp"
  fi
  {
    apt-config dump Acquire::http Acquire::https Acquire::Check-Date
    echo 'Acquire::Check-Valid-Until "false";' # a mirror's copy of unstable expires in a week
    echo 'Acquire::Retries "3";'
  } >"$unstable/etc/apt/apt.conf.d/90voxfuse"
  echo force-unsafe-io >"$unstable/etc/dpkg/dpkg.cfg.d/voxfuse"
  install_in_unstable "${unstable_packages[@]}"
  echo "${unstable_packages[*]}" >"$stamp"
}

# For large packages that few stages need, which stay out of the chroot's own list.
ensure_in_unstable() {
  prepare_unstable
  in_unstable dpkg --status "$@" &>/dev/null || install_in_unstable "$@"
}

# switch_kokkos_headers FOLDER BACK_END ARCHITECTURE ...
#
# Debian's Kokkos ships the headers of every back end, so a copy with its configuration switched to
# a GPU is enough to compile, though not to link.
switch_kokkos_headers() {
  local headers=$1 setup=$2 device=${2^^}
  shift 2
  rm -rf "$headers"
  cp -pR "$unstable/usr/include/kokkos" "$headers"
  sed -i 's/^#define KOKKOS_ENABLE_OPENMP$/#define KOKKOS_ENABLE_SERIAL/' \
    "$headers/KokkosCore_config.h"
  printf '#define %s\n' "KOKKOS_ENABLE_$device" "${@/#/KOKKOS_ARCH_}" \
    >>"$headers/KokkosCore_config.h"
  sed -i -E "s/^(#include .*)_OPENMP\.hpp>/\1_SERIAL.hpp>\n\1_$device.hpp>/" \
    "$headers"/KokkosCore_Config_{Fwd,Declare}Backend.hpp
  echo "#include <setup/Kokkos_Setup_$setup.hpp>" >>"$headers/KokkosCore_Config_SetupBackend.hpp"
  echo "#define DESUL_ATOMICS_ENABLE_$device" >>"$headers/desul/atomics/Config.hpp"
  # As old as the package, or a build would take them for changed.
  find "$headers" -type f -exec touch --reference="$unstable/usr/include/kokkos" {} +
}
