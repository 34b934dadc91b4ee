// Compiles the portable kernels for AMD GPUs.
#include "hip/machine.hpp"
#include "kokkos_device.hpp"

namespace voxfuse::detail {
namespace hip {

DeviceFacts facts_of(const Kokkos::HIP& exec) {
  const hipDeviceProp_t& properties = exec.hip_device_prop();
  return {.is_cpu = false,
          .multiprocessors = properties.multiProcessorCount,
          .cycles_per_second = 1e3 * properties.clockRate,
          .bytes_per_second =
              copied_bytes_per_second(properties.memoryClockRate, properties.memoryBusWidth),
          .scratch_bytes = scratch_limit(exec),
          .shared_scratch_bytes = Machine<Kokkos::HIP>::team_scratch_bytes};
}

class HipDevice final : public KokkosDevice<Kokkos::HIP> {
 public:
  explicit HipDevice(const Kokkos::HIP& exec) : KokkosDevice(exec, facts_of(exec)) {}

  [[nodiscard]] std::size_t free_bytes() const override {
    std::size_t left = 0;
    std::size_t total = 0;
    const bool is_known = hipSetDevice(exec().hip_device()) == hipSuccess &&
                          hipMemGetInfo(&left, &total) == hipSuccess;
    return is_known ? left : exec().hip_device_prop().totalGlobalMem;
  }
};

}  // namespace hip

template <>
struct DeviceOf<Kokkos::HIP> : std::type_identity<hip::HipDevice> {};

template std::shared_ptr<const Device> make_device(const Kokkos::HIP&);

}  // namespace voxfuse::detail
