// Compiles the portable kernels for SYCL.
#include "kokkos_device.hpp"

namespace voxfuse::detail {

#ifdef KOKKOS_ENABLE_SYCL
template <>
bool instance_is_cpu(const Kokkos::DefaultExecutionSpace& exec) {
  return exec.sycl_queue().get_device().is_cpu();
}
#endif

template std::shared_ptr<const Device> make_device(const Kokkos::DefaultExecutionSpace&);

}  // namespace voxfuse::detail
