#include "cuda/thin/kernel.hpp"

namespace voxfuse::detail::cuda {

template void launch_thin<false>(const std::string&, const Kokkos::Cuda&, const ThinArguments&);

}  // namespace voxfuse::detail::cuda
