// Compiles the portable kernels for SYCL.
#include "kokkos_device.hpp"
#include "sycl/machine.hpp"

namespace voxfuse::detail {

template <>
bool instance_is_cpu(const Kokkos::SYCL& exec) {
  return exec.sycl_queue().get_device().is_cpu();
}

template std::shared_ptr<const Device> make_device(const Kokkos::SYCL&);

}  // namespace voxfuse::detail
