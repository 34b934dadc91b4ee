// Compiles the portable kernels for SYCL.
#include "kokkos_device.hpp"
#include "sycl/machine.hpp"

namespace voxfuse::detail {

template <>
bool instance_is_cpu(const Kokkos::SYCL& exec) {
  return exec.sycl_queue().get_device().is_cpu();
}

/// Standard SYCL tells only the total.
template <>
std::size_t vendor_free_bytes(const Kokkos::SYCL& exec) {
  const ::sycl::device device = exec.sycl_queue().get_device();
  if (device.has(::sycl::aspect::ext_intel_free_memory)) {
    return device.get_info<::sycl::ext::intel::info::device::free_memory>();
  }
  return device.get_info<::sycl::info::device::global_mem_size>();
}

template std::shared_ptr<const Device> make_device(const Kokkos::SYCL&);

}  // namespace voxfuse::detail
