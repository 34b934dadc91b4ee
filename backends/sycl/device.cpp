// Compiles the portable kernels for SYCL.
#include <climits>

#include "kokkos_device.hpp"
#include "sycl/machine.hpp"

namespace voxfuse::detail {
namespace {

namespace standard = ::sycl::info::device;
namespace intel = ::sycl::ext::intel::info::device;

/// Standard SYCL tells little, so Intel's extensions are asked where the device has them.
DeviceFacts facts_of(const Kokkos::SYCL& exec) {
  using enum ::sycl::aspect;
  const ::sycl::device device = exec.sycl_queue().get_device();
  // Intel's compute units are vector engines, several of which share a core and its scratch.
  const unsigned core_units = device.has(ext_intel_gpu_eu_count_per_subslice)
                                  ? device.get_info<intel::gpu_eu_count_per_subslice>()
                                  : 1;
  const bool has_memory =
      device.has(ext_intel_memory_clock_rate) && device.has(ext_intel_memory_bus_width);
  const double kilohertz = has_memory ? 1e3 * device.get_info<intel::memory_clock_rate>() : 0;
  const double bus_bits = has_memory ? device.get_info<intel::memory_bus_width>() : 0;
  const unsigned cores = device.get_info<standard::max_compute_units>() / std::max(core_units, 1U);
  return {
      .is_cpu = device.is_cpu(),
      .multiprocessors = std::max(static_cast<int>(cores), 1),
      .cycles_per_second = 1e6 * std::max(device.get_info<standard::max_clock_frequency>(), 1000U),
      .bytes_per_second = copied_bytes_per_second(kilohertz, bus_bits),
      .scratch_bytes = scratch_limit(exec),
      .shared_scratch_bytes = device.is_cpu()
                                  ? INT_MAX
                                  : static_cast<int>(device.get_info<standard::local_mem_size>())};
}

class SyclDevice final : public KokkosDevice<Kokkos::SYCL> {
 public:
  explicit SyclDevice(const Kokkos::SYCL& exec) : KokkosDevice(exec, facts_of(exec)) {}

  [[nodiscard]] std::size_t free_bytes() const override {
    const ::sycl::device device = exec().sycl_queue().get_device();
    return device.has(::sycl::aspect::ext_intel_free_memory)
               ? device.get_info<intel::free_memory>()
               : device.get_info<standard::global_mem_size>();
  }
};

}  // namespace

template <>
struct DeviceOf<Kokkos::SYCL> : std::type_identity<SyclDevice> {};

template std::shared_ptr<const Device> make_device(const Kokkos::SYCL&);

}  // namespace voxfuse::detail
