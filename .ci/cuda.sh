# shellcheck shell=bash
# Compiles the CUDA sources without a CUDA build of Kokkos. Debian's Kokkos ships the headers of
# every back end, so a copy with its configuration switched to CUDA is enough to compile, though
# not to link. Sourced by .ci/run.

# shellcheck disable=SC2034
cuda_sources='backends/cuda/*.cpp'

switch_kokkos_headers_to_cuda() {
  local headers=$1
  rm -rf "$headers"
  cp -R "${unstable:?}/usr/include/kokkos" "$headers"
  sed -i 's/^#define KOKKOS_ENABLE_OPENMP$/#define KOKKOS_ENABLE_SERIAL/' \
    "$headers/KokkosCore_config.h"
  printf '#define %s\n' KOKKOS_ENABLE_CUDA KOKKOS_ARCH_HOPPER KOKKOS_ARCH_HOPPER90 \
    >>"$headers/KokkosCore_config.h"
  sed -i -E 's/^(#include .*)_OPENMP\.hpp>/\1_SERIAL.hpp>\n\1_CUDA.hpp>/' \
    "$headers"/KokkosCore_Config_{Fwd,Declare}Backend.hpp
  echo '#include <setup/Kokkos_Setup_Cuda.hpp>' >>"$headers/KokkosCore_Config_SetupBackend.hpp"
  echo '#define DESUL_ATOMICS_ENABLE_CUDA' >>"$headers/desul/atomics/Config.hpp"
}

# Sets $cuda_home, $nvcc_flags and $clang_cuda_flags.
prepare_cuda() {
  local headers=${work:?}/kokkos-cuda common
  # Debian 12's own toolkit, 11.8, predates C++20.
  have nvcc || fail "nvcc is not on PATH; this stage needs the CUDA toolkit, 12.2 or later."
  cuda_home=$(dirname "$(dirname "$(realpath "$(command -v nvcc)")")")
  prepare_unstable
  switch_kokkos_headers_to_cuda "$headers"

  common=(-std=c++20 -DNDEBUG -Icore/include -Icore/src -Ibackends -isystem "$headers")
  # shellcheck disable=SC2034,SC2054
  nvcc_flags=(-x cu -O3 -gencode=arch=compute_90a,code=sm_90a -extended-lambda "${common[@]}"
    -Xcicc -aggressive-inline
    -Werror all-warnings -Xcompiler -Wall,-Wextra,-Werror)
  # The device pass sees the host code too, and what __CUDA_ARCH__ guards as well.
  # shellcheck disable=SC2034
  clang_cuda_flags=(-x cuda --cuda-device-only --cuda-gpu-arch=sm_90a --cuda-path="$cuda_home"
    -isystem "$cuda_home/include/cccl" -Wno-unknown-cuda-version -Wall -Wextra "${common[@]}")
}
