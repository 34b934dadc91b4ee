// The wgmma kernels that apply a norm as they load.
#include "cuda/wgmma/kernel.hpp"

namespace voxfuse::detail::cuda {

void launch_wgmma_with_prologue(const std::string& label, const Kokkos::Cuda& exec,
                                const WgmmaArguments& arguments) {
  if (arguments.tiling.shape == 1) return launch_with_epilogue<1, 1, true>(label, exec, arguments);
  if (arguments.tiling.shape == 3) return launch_with_epilogue<3, 1, true>(label, exec, arguments);
  launch_with_epilogue<4, 1, true>(label, exec, arguments);
}

}  // namespace voxfuse::detail::cuda
