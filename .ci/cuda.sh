# shellcheck shell=bash
# Compiles the CUDA sources without a CUDA build of Kokkos. Sourced by .ci/run.

# shellcheck disable=SC2034
cuda_sources='backends/cuda/*.cpp'

# Sets $cuda_home, $nvcc_flags and $clang_cuda_flags.
prepare_cuda() {
  local headers=${work:?}/kokkos-cuda common
  # Debian 12's own toolkit, 11.8, predates C++20.
  have nvcc || fail "nvcc is not on PATH; this stage needs the CUDA toolkit, 12.2 or later."
  cuda_home=$(dirname "$(dirname "$(realpath "$(command -v nvcc)")")")
  prepare_unstable
  switch_kokkos_headers "$headers" Cuda HOPPER HOPPER90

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
