# shellcheck shell=bash
# Says so when this machine has a GPU that the configured Kokkos cannot use.

# advise WHY SPACK_SPEC
advise() {
  say "$1"
  say "For a Kokkos that can use it, run these, then this script again:"
  say "  spack install $2"
  say "  export Kokkos_ROOT=\$(spack location -i $2)"
}

# Takes the file in which CMake noted Kokkos' folder, back ends and architectures, a line each.
gpu_notice() {
  local folder devices architectures capability target spec
  [[ -f $1 ]] || return 0
  { read -r folder && read -r devices && read -r architectures; } <"$1"

  if have nvidia-smi && [[ $(nvidia-smi -L 2>/dev/null) == "GPU "* ]]; then
    capability=$(nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null |
      sed -n '1s/\.//p') || true
    [[ $capability =~ ^[0-9]+$ ]] || capability=''
    spec="kokkos@5 +cuda +wrapper cuda_arch=${capability:-ARCH}"
    if [[ ! $devices =~ CUDA|SYCL ]]; then
      advise "an NVIDIA GPU is present, but the Kokkos in $folder ($devices) cannot use it;\
 voxfuse runs on the CPU." "$spec"
    elif [[ -n $capability &&
      $architectures =~ (PASCAL|VOLTA|TURING|AMPERE|ADA|HOPPER|BLACKWELL)([0-9]+) ]] &&
      ((BASH_REMATCH[2] > capability || BASH_REMATCH[2] / 10 != capability / 10)); then
      advise "the GPU is sm_$capability, but the Kokkos in $folder is for ${BASH_REMATCH[0]}." \
        "$spec"
    fi
  elif have rocm_agent_enumerator && [[ ! $devices =~ HIP|SYCL ]]; then
    # gfx000 is the CPU.
    target=$(rocm_agent_enumerator 2>/dev/null | grep -m1 '^gfx[1-9]') || return 0
    advise "an AMD GPU is present, but the Kokkos in $folder ($devices) cannot use it;\
 voxfuse runs on the CPU." "kokkos@5 +rocm amdgpu_target=$target"
    say "  export CXX=hipcc"
  fi
}
