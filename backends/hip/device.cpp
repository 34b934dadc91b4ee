// Compiles the portable kernels for AMD GPUs.
#include "hip/machine.hpp"
#include "kokkos_device.hpp"

namespace voxfuse::detail {

template <>
std::size_t vendor_free_bytes(const Kokkos::HIP& exec) {
  std::size_t left = 0;
  std::size_t total = 0;
  const bool is_known =
      hipSetDevice(exec.hip_device()) == hipSuccess && hipMemGetInfo(&left, &total) == hipSuccess;
  return is_known ? left : exec.hip_device_prop().totalGlobalMem;
}

template std::shared_ptr<const Device> make_device(const Kokkos::HIP&);

}  // namespace voxfuse::detail
