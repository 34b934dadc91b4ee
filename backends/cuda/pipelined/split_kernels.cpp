// Half of the kernels, so that they compile side by side.
#include "cuda/pipelined/kernel.hpp"

namespace voxfuse::detail::cuda::pipelined {

template void launch_kernel<true>(const std::string&, const Kokkos::Cuda&, int, const Arguments&);

}  // namespace voxfuse::detail::cuda::pipelined
