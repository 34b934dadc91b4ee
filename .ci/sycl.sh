# shellcheck shell=bash
# Compiles the kernels for SYCL without a SYCL build of Kokkos. Sourced by .ci/run.

sycl_build=${work:?}/sycl
sycl_compiler=dpcpp_impl_linux-64=2025.3.2
sycl_home=${cache:?}/${sycl_compiler/=/-}

configure_for_sycl() {
  local headers=$work/kokkos-sycl
  apt_install catch2 cmake g++ ninja-build
  install_from_conda_forge "$sycl_home" "$sycl_compiler"
  prepare_unstable
  switch_kokkos_headers "$headers" SYCL INTEL_GPU INTEL_GEN
  # The package's own settings hide the system's C++ library, whose std::stable_sort draws a warning.
  export ICPXCFG=$work/icpx.cfg
  echo -Wno-deprecated-declarations >"$ICPXCFG"
  cmake -S . -B "$sycl_build" -G Ninja --log-level=WARNING -DVOXFUSE_WARNINGS_AS_ERRORS=ON \
    -DVOXFUSE_ENABLE_IO=OFF -DCMAKE_CXX_COMPILER="$sycl_home/bin/icpx" \
    -DCMAKE_CXX_FLAGS_RELEASE="-O1 -DNDEBUG" \
    -DKokkos_ROOT="${root:?}/.ci/headers_only" -DSTAND_IN_DEVICE=SYCL \
    -DSTAND_IN_HEADERS="$headers" -DSTAND_IN_FLAGS="-fsycl -fsycl-unnamed-lambda"
}

# Compiles the objects whose commands match a pattern.
compile_for_sycl() {
  local objects
  mapfile -t objects < <(ninja -C "$sycl_build" -t commands | objects_matching "$1")
  ((${#objects[@]} > 0)) || fail "no command of the SYCL build matches $1."
  ninja -C "$sycl_build" -j "${jobs:?}" -k 0 "${objects[@]}"
}
