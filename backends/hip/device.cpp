// Compiles the portable kernels for AMD GPUs.
#include "hip/machine.hpp"
#include "kokkos_device.hpp"

namespace voxfuse::detail {

template std::shared_ptr<const Device> make_device(const Kokkos::HIP&);

}  // namespace voxfuse::detail
