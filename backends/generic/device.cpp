// Compiles the kernels for a GPU that has no engines of its own, such as HIP and SYCL devices.
#include "kokkos_device.hpp"

namespace voxfuse::detail {

#if defined(KOKKOS_ENABLE_HIP) || defined(KOKKOS_ENABLE_SYCL)
template std::shared_ptr<const Device> make_device(const Kokkos::DefaultExecutionSpace&);
#endif

}  // namespace voxfuse::detail
