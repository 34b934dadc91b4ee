// Compiles the portable kernels for SYCL.
#include "kokkos_device.hpp"

namespace voxfuse::detail {

template std::shared_ptr<const Device> make_device(const Kokkos::DefaultExecutionSpace&);

}  // namespace voxfuse::detail
