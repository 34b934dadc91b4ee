// The wgmma kernels that round their operands.
#include "cuda/wgmma/kernel.hpp"

namespace voxfuse::detail::cuda {

template void launch_wgmma<2>(const std::string&, const Kokkos::Cuda&, const WgmmaArguments&);
template void launch_wgmma<3>(const std::string&, const Kokkos::Cuda&, const WgmmaArguments&);
template void launch_wgmma<4>(const std::string&, const Kokkos::Cuda&, const WgmmaArguments&);

}  // namespace voxfuse::detail::cuda
