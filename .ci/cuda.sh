# shellcheck shell=bash
# Compiles the CUDA sources without a CUDA build of Kokkos. Sourced by .ci/run.

oldest_cuda=12.2 # as docs/install.md promises
oldest_cuda_home=${cache:?}/cuda-$oldest_cuda

# A file that chooses tiles or packs weights reaches no kernel, and as in the build they are one unit.
cuda_kernel_files() {
  files 'backends/cuda/*.cpp' | xargs -d '\n' grep -lE '#include "cuda/.*(kernel|engines)\.hpp"' ||
    fail "no CUDA kernel was found."
}

# Writes that unit and prints its name.
join_cuda_planning() {
  local unit=${work:?}/cuda_planning.cpp
  files 'backends/cuda/*.cpp' | grep -vxF "$(cuda_kernel_files)" |
    sed "s|.*|#include \"${root:?}/&\"|" >"$unit"
  echo "$unit"
}

cuda_units() {
  cuda_kernel_files
  join_cuda_planning
}

# Sets $cuda_flags, $cuda_home and $clang_cuda_flags.
prepare_cuda() {
  local headers=${work:?}/kokkos-cuda
  # Debian 12's own toolkit, 11.8, predates C++20.
  have nvcc || fail "nvcc is not on PATH; this stage needs the CUDA toolkit, $oldest_cuda or later."
  cuda_home=$(dirname "$(dirname "$(realpath "$(command -v nvcc)")")")
  prepare_unstable
  switch_kokkos_headers "$headers" Cuda HOPPER HOPPER90

  cuda_flags=(-std=c++20 -DNDEBUG -Icore/include -Icore/src -Ibackends -Ibindings -isystem "$headers")
  # The device pass sees the host code too, and what __CUDA_ARCH__ guards as well.
  # shellcheck disable=SC2034
  clang_cuda_flags=(-x cuda --cuda-device-only --cuda-gpu-arch=sm_90a --cuda-path="$cuda_home"
    -isystem "$cuda_home/include/cccl" -Wno-unknown-cuda-version -Wall -Wextra "${cuda_flags[@]}")
}

# After prepare_cuda. Installs the oldest nvcc and sets $nvcc_flags.
prepare_nvcc() {
  local own_flags
  install_from_conda_forge "$oldest_cuda_home" cuda-nvcc-impl "cuda-version=$oldest_cuda"
  # As the build has them. -U is for the preprocessor, where nvcc_wrapper sends it too.
  own_flags=$(grep -oE -- '-Xcicc [^"]*|-U__[^)]*' backends/cuda/CMakeLists.txt |
    sed 's/^-U/-Xcompiler &/')
  # shellcheck disable=SC2054,SC2206
  nvcc_flags=(-x cu -extended-lambda "${cuda_flags[@]}" $own_flags
    -Werror all-warnings -Xcompiler -Wall,-Wextra,-Werror)
}

# compile_for_cuda TOOLKIT: compiles the files on standard input. Nothing runs, so the kernels are not
# optimised, and ptxas only parses them, which takes a fraction of the time.
compile_for_cuda() {
  # shellcheck disable=SC2016
  xargs -d '\n' -P "${jobs:?}" -I{} bash -ec '
    folder=$(mktemp -d)
    trap "rm -r $folder" EXIT
    echo "$0/nvcc $1"
    "$0/nvcc" "$@" -gencode=arch=compute_90a,code=compute_90a -O1 -Xcicc -O0 \
      --keep --keep-dir "$folder" -c -o /dev/null
    "$0/ptxas" -arch=compute_90a "$folder"/*.ptx -o /dev/null' "$1/bin" {} "${nvcc_flags[@]}"
}

# The oldest nvcc would silently ignore an inlining flag that it does not know.
check_inlining() {
  local unit=$work/one_large_kernel.cpp
  cat >"$unit" <<'END'
#include "cuda/mma/kernel.hpp"
namespace voxfuse::detail::cuda {
void launch_one(const Kokkos::Cuda& exec, const MmaArguments& arguments) {
  launch_teams<4>("", exec, 1, 0, MmaKernel<64, Entry::four>{arguments});
}
}
END
  "$oldest_cuda_home/bin/nvcc" "${nvcc_flags[@]}" -arch=compute_90a -ptx "$unit" -o "$unit.ptx"
  grep -q mma.sync "$unit.ptx" || fail "$unit holds no tensor-core kernel."
  ! grep '^\.func.*MmaKernel' "$unit.ptx" || fail "nvcc $oldest_cuda did not inline the kernel."
}

# Where it cannot follow the sums' registers, ptxas makes each warpgroup product wait for the last.
# It only remarks on that, and the results stay right.
check_products_overlap() {
  local log=$work/ptxas.log
  files 'backends/cuda/pipelined*/*kernels.cpp' | xargs -d '\n' -P "$jobs" -I{} \
    "$cuda_home/bin/nvcc" "${nvcc_flags[@]}" -arch=sm_90a -cubin -Xptxas -v {} -o /dev/null \
    >"$log" 2>&1 || fail "the pipelined kernels do not compile: $(cat "$log")"
  grep -q 'entry function.*pipelined' "$log" || fail "$log names no pipelined kernel."
  ! grep -E 'Potential Performance Loss|is injected' "$log" || fail "ptxas made products serial."
}
