#include "device.hpp"

#include <Kokkos_Core.hpp>
#include <cstdlib>
#include <limits>
#include <voxfuse/detail/stopwatch.hpp>
#include <voxfuse/error.hpp>
#include <voxfuse/limits.hpp>

#include "common/memory.hpp"
#include "common/text.hpp"
#include "elements.hpp"

namespace voxfuse::cli {
namespace {

using Space = Kokkos::DefaultExecutionSpace;
using Bytes = Kokkos::View<char*, Space::memory_space>;
struct Convert {
  AsDouble from;
  AsDouble to;

  KOKKOS_FUNCTION void operator()(std::int64_t i) const { to.set(i, from[i]); }
};

template <class T>
void start_filling(const DeviceArray& flat, T value) {
  const Kokkos::View<T*, Space::memory_space> values(static_cast<T*>(flat.data()), flat.shape()[0]);
  Kokkos::deep_copy(Space(), values, value);
}

}  // namespace

Runtime::Runtime() : started_here_(!Kokkos::is_initialized()) {
  if (!started_here_) return;
  setenv("KOKKOS_DISABLE_WARNINGS", "1", /*replace=*/0);  // standard error is for our one message
  Kokkos::initialize();
}

Runtime::~Runtime() {
  if (started_here_) Kokkos::finalize();
}

std::string backend_name() { return Space::name(); }

bool backend_is_host() { return std::is_same_v<Space, Kokkos::DefaultHostExecutionSpace>; }

bool device_is_cpu() {
  static const bool is_cpu = voxfuse::detail::is_cpu(*voxfuse::detail::make_device(Space()));
  return is_cpu;
}

std::string kokkos_version() {
  return std::to_string(KOKKOS_VERSION / 10000) + '.' + std::to_string(KOKKOS_VERSION / 100 % 100) +
         '.' + std::to_string(KOKKOS_VERSION % 100);
}

DeviceArray::DeviceArray(const std::string& name, ElementType type, const Placement& placement)
    : name_(name), type_(type), placement_(placement) {
  const Shape& shape = placement.allocated;
  const double needed = bytes_of(shape, size_of(type));
  // The host's allocator may promise memory that is not there, and 2^60 bytes could overflow.
  if (device_is_cpu() || needed > 0x1p60) {
    check_fits_in_memory(name, shape, size_of(type));
  }
  try {
    const auto memory = std::make_shared<Bytes>(
        Kokkos::view_alloc(Kokkos::WithoutInitializing, "voxfuse::cli::" + name),
        static_cast<std::size_t>(shape.elements()) * size_of(type));
    memory_ = {memory, memory->data()};
    if (device_is_cpu()) voxfuse::detail::prefer_huge_pages(memory->data(), memory->size());
  } catch (const std::exception&) {
    throw OutOfMemory(name, "has shape " + to_string(shape) + " and needs " + format_bytes(needed) +
                                ", which " + backend_name() + " could not allocate");
  }
}

std::size_t DeviceArray::bytes() const {
  return static_cast<std::size_t>(shape().elements()) * size_of(type_);
}

void* DeviceArray::data() const {
  return memory_.get() + static_cast<std::size_t>(placement_.first) * size_of(type_);
}

DeviceArray DeviceArray::flat() const {
  DeviceArray whole = *this;
  whole.placement_ = place_row_major({placement_.allocated.elements()});
  return whole;
}

void DeviceArray::write_from_host(const std::function<void(void*)>& produce) const {
  if (!backend_is_host()) check_fits_in_memory(name_, shape(), size_of(type_));
  const Bytes device(memory_.get(), bytes());
  const auto host = Kokkos::create_mirror_view(Kokkos::HostSpace(), device);
  Kokkos::fence();
  produce(host.data());
  Kokkos::deep_copy(device, host);
}

void DeviceArray::read_on_host(const std::function<void(const void*)>& consume) const {
  if (!backend_is_host()) check_fits_in_memory(name_, shape(), size_of(type_));
  const Bytes device(memory_.get(), bytes());
  Kokkos::fence();
  consume(Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), device).data());
}

DeviceArray convert(const DeviceArray& array, ElementType type, const Placement& placement) {
  if (array.type() == type && array.placement() == placement) return array;
  DeviceArray result(array.name(), type, placement);
  if (placement.allocated != placement.shape) start_filling_with_nan(result);
  Kokkos::parallel_for("voxfuse::cli::convert", elements_of(array),
                       Convert{AsDouble(array), AsDouble(result)});
  Kokkos::fence();
  return result;
}

DeviceArray convert(const DeviceArray& array, ElementType type) {
  return convert(array, type, place_row_major(array.shape()));
}

void start_filling_with_nan(const DeviceArray& array) {
  if (array.type() == ElementType::float64) {
    start_filling(array.flat(), std::numeric_limits<double>::quiet_NaN());
  } else if (array.type() == ElementType::float32) {
    start_filling(array.flat(), std::numeric_limits<float>::quiet_NaN());
  } else {
    start_filling(array.flat(), std::uint16_t{0x7fff});  // NaN in both two-byte types
  }
}

void fill_with_nan(const DeviceArray& array) {
  start_filling_with_nan(array);
  Kokkos::fence();
}

double milliseconds_of(const std::function<void()>& start) {
  const Space space;
  const voxfuse::detail::Stopwatch watch;
  start();
  space.fence();
  return 1e3 * watch.seconds();
}

}  // namespace voxfuse::cli
