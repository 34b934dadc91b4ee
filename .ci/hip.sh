# shellcheck shell=bash
# Compiles the project for AMD GPUs without a HIP build of Kokkos. Sourced by .ci/run.

hip_build=${work:?}/hip
hip_headers=$work/kokkos-hip
hip_architectures=(gfx90a gfx942)
hip_packages=(hipcc libamdhip64-dev librocthrust-dev)
# HIP 6.4 reads a macro that Clang 22 no longer defines.
# shellcheck disable=SC2034
clang_hip_flags=(-x hip --offload-device-only --offload-arch=gfx90a -nogpulib --rocm-path=/usr
  -D__AMDGCN_WAVEFRONT_SIZE=64
  -std=c++20 -DNDEBUG -Wall -Wextra -Icore/include -Icore/src -Ibackends -isystem "$hip_headers")

prepare_hip() {
  ensure_in_unstable "${hip_packages[@]}"
  # Kokkos asks the same of both architectures, so one configuration serves.
  switch_kokkos_headers "$hip_headers" HIP AMD_GPU AMD_GFX90A
}

configure_for_hip() {
  prepare_hip
  # Nothing runs, so only the kernels, whose registers are checked, are optimised.
  configure_in_unstable "$hip_build" -DCMAKE_CXX_COMPILER=hipcc -DVOXFUSE_ENABLE_C=ON \
    -DKokkos_ROOT="${root:?}/.ci/headers_only" -DSTAND_IN_DEVICE=HIP \
    -DSTAND_IN_HEADERS="$hip_headers" \
    -DSTAND_IN_FLAGS="-fno-gpu-rdc -Xarch_host -O0 ${hip_architectures[*]/#/--offload-arch=}"
}

# Compiles the objects whose commands match a pattern, and checks the kernels in them.
compile_for_hip() {
  local objects
  mapfile -t objects < <(in_unstable ninja -C "$hip_build" -t commands | objects_matching "$1")
  ((${#objects[@]} > 0)) || fail "no command of the HIP build matches $1."
  in_unstable ninja -C "$hip_build" -j "${jobs:?}" -k 0 "${objects[@]}"
  in_unstable python3 .ci/hip_registers.py "${objects[@]/#/$hip_build/}" \
    --architectures "${hip_architectures[@]}"
}
