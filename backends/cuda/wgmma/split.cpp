// The wgmma kernels of float32 accuracy.
#include "cuda/wgmma/kernel.hpp"

namespace voxfuse::detail::cuda {

template void launch_wgmma<0>(const std::string&, const Kokkos::Cuda&, const WgmmaArguments&);
template void launch_wgmma<1>(const std::string&, const Kokkos::Cuda&, const WgmmaArguments&);

}  // namespace voxfuse::detail::cuda
