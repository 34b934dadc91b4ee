#!/usr/bin/env bash
# What the scripts say of a GPU that Kokkos cannot use. The vendors' tools are mocked.
# shellcheck source=tests/package/common.sh
source "$(dirname "$0")/common.sh"
# shellcheck source=scripts/setup.sh
source "$root/scripts/setup.sh"

nvidia-smi() {
  [[ -n ${nvidia:-} ]] || return 9
  if [[ $1 == -L ]]; then echo 'GPU 0: mock'; else printf '%s\n' "$nvidia" "$nvidia"; fi
}
rocm_agent_enumerator() { printf '%s\n' gfx000 ${amd:+"$amd"}; }

# notice DEVICES ARCHITECTURES
notice() {
  printf '%s\n' /opt/kokkos "$1" "$2" >kokkos.txt
  expect_status 0 gpu_notice kokkos.txt
}

expect_no_notice() {
  notice "$@"
  [[ ! -s err ]] || { cat err && exit 1; }
}

expect_no_notice SERIAL ''
nvidia=9.0 expect_no_notice 'CUDA SERIAL' HOPPER90
nvidia=8.6 expect_no_notice 'CUDA SERIAL' 'ZEN3 AMPERE80'
amd=gfx90a expect_no_notice 'HIP SERIAL' AMD_GFX90A

nvidia=9.0 notice 'OPENMP SERIAL' ''
expect_text err 'an NVIDIA GPU is present, but the Kokkos in /opt/kokkos (OPENMP SERIAL) cannot'
expect_text err 'spack install kokkos@5 +cuda +wrapper cuda_arch=90 '

nvidia=8.0 notice 'CUDA SERIAL' HOPPER90
expect_text err 'the GPU is sm_80, but the Kokkos in /opt/kokkos is for HOPPER90'
expect_text err 'cuda_arch=80 '

nvidia='an old driver has no such field' notice SERIAL ''
expect_text err 'cuda_arch=ARCH '

amd=gfx90a notice SERIAL ''
expect_text err 'spack install kokkos@5 +rocm amdgpu_target=gfx90a '
