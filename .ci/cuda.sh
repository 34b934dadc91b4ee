# shellcheck shell=bash
# Compiles the CUDA sources without a CUDA build of Kokkos. Sourced by .ci/run.

# These hold no kernels, and as in the build they are one unit.
cuda_planning=(backends/cuda/{'*_tiling','*_weights',cells,strips}.cpp
  backends/cuda/wgmma_{cost,jobs,scratch,tables}.cpp)

# Writes that unit and prints its name.
join_cuda_planning() {
  local unit=${work:?}/cuda_planning.cpp
  files "${cuda_planning[@]}" | sed "s|.*|#include \"${root:?}/&\"|" >"$unit"
  echo "$unit"
}

cuda_units() {
  files 'backends/cuda/*.cpp' "${cuda_planning[@]/#/:!}" | grep . || fail "no CUDA kernel was found."
  join_cuda_planning
}

# Sets $cuda_home, $nvcc_flags and $clang_cuda_flags.
prepare_cuda() {
  local headers=${work:?}/kokkos-cuda common
  # Debian 12's own toolkit, 11.8, predates C++20.
  have nvcc || fail "nvcc is not on PATH; this stage needs the CUDA toolkit, 12.2 or later."
  cuda_home=$(dirname "$(dirname "$(realpath "$(command -v nvcc)")")")
  prepare_unstable
  switch_kokkos_headers "$headers" Cuda HOPPER HOPPER90

  common=(-std=c++20 -DNDEBUG -Icore/include -Icore/src -Ibackends -isystem "$headers")
  # -O1 is for the host.
  # shellcheck disable=SC2034,SC2054
  nvcc_flags=(-x cu -O1 -gencode=arch=compute_90a,code=sm_90a -extended-lambda "${common[@]}"
    -Xcicc -aggressive-inline
    -Werror all-warnings -Xcompiler -Wall,-Wextra,-Werror)
  # Nothing runs, and optimising the kernels would take most of the time.
  if [[ $(nvcc --help) == *--Ofast-compile* ]]; then nvcc_flags+=(--Ofast-compile=max); fi
  # The device pass sees the host code too, and what __CUDA_ARCH__ guards as well.
  # shellcheck disable=SC2034
  clang_cuda_flags=(-x cuda --cuda-device-only --cuda-gpu-arch=sm_90a --cuda-path="$cuda_home"
    -isystem "$cuda_home/include/cccl" -Wno-unknown-cuda-version -Wall -Wextra "${common[@]}")
}
