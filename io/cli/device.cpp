#include "device.hpp"

#include <Kokkos_Core.hpp>
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <voxfuse/error.hpp>
#include <voxfuse/float16.hpp>

#include "memory.hpp"
#include "text.hpp"

namespace voxfuse::cli {
namespace {

using Space = Kokkos::DefaultExecutionSpace;
using Bytes = Kokkos::View<char*, Space::memory_space>;
using Elements = Kokkos::RangePolicy<Space, Kokkos::IndexType<std::int64_t>>;

constexpr double infinity = std::numeric_limits<double>::infinity();

Elements elements_of(const DeviceArray& array) { return {0, array.shape().elements()}; }

/// The finaliser of SplitMix64: neighbouring counters give unrelated bits.
KOKKOS_INLINE_FUNCTION std::uint64_t scramble(std::uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

struct Draw {
  float* values;
  std::uint64_t seed;
  Distribution distribution;

  KOKKOS_FUNCTION void operator()(std::int64_t i) const {
    const std::uint64_t bits = scramble(seed + static_cast<std::uint64_t>(i) * 0x9e3779b97f4a7c15);
    double x = static_cast<double>(bits >> 40) * 0x1p-24;  // exact in float32, so never 1
    if (distribution.normal) {                             // Box-Muller
      const double above_zero = static_cast<double>((bits & 0xffffffff) + 1) * 0x1p-32;
      x = std::sqrt(-2 * std::log(above_zero)) * std::cos(6.283185307179586 * x);
    }
    values[i] = static_cast<float>(distribution.offset + distribution.scale * x);
  }
};

/// An array of any precision and layout, as doubles in row-major order.
class AsDouble {
 public:
  explicit AsDouble(const DeviceArray& array)
      : data_(array.data()),
        precision_(array.precision()),
        strided_axes_(array.is_row_major() ? 0 : static_cast<int>(array.shape().size())) {
    std::copy(array.shape().begin(), array.shape().end(), extents_.data());
    std::copy(array.placement().strides.begin(), array.placement().strides.end(), strides_.data());
  }

  KOKKOS_FUNCTION double operator[](std::int64_t i) const {
    if (precision_ == Precision::float64) return at<double>(i);
    if (precision_ == Precision::float32) return at<float>(i);
    if (precision_ == Precision::float16) return static_cast<float>(at<Float16>(i));
    return static_cast<float>(at<BFloat16>(i));
  }

  KOKKOS_FUNCTION void set(std::int64_t i, double value) const {
    if (precision_ == Precision::float64) {
      at<double>(i) = value;
    } else if (precision_ == Precision::float32) {
      at<float>(i) = static_cast<float>(value);
    } else if (precision_ == Precision::float16) {
      at<Float16>(i) = Float16(static_cast<float>(value));
    } else {
      at<BFloat16>(i) = BFloat16(static_cast<float>(value));
    }
  }

 private:
  template <class T>
  [[nodiscard]] KOKKOS_FUNCTION T& at(std::int64_t position) const {
    std::int64_t offset = 0;
    for (int axis = strided_axes_ - 1; axis >= 0; --axis) {
      offset += position % extents_[axis] * strides_[axis];
      position /= extents_[axis];
    }
    return static_cast<T*>(data_)[strided_axes_ == 0 ? position : offset];
  }

  void* data_;
  Precision precision_;
  int strided_axes_;
  Kokkos::Array<std::int64_t, Shape::max_rank> extents_{};
  Kokkos::Array<std::int64_t, Shape::max_rank> strides_{};
};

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

/// The size of each finite reference value, or of each difference from the reference.
struct Magnitudes {
  AsDouble values;
  AsDouble reference;
  bool of_difference;

  KOKKOS_FUNCTION double operator[](std::int64_t i) const {
    const double wanted = reference[i];
    if (!of_difference) return std::fabs(wanted) < infinity ? std::fabs(wanted) : 0;
    const double value = values[i];
    if (value == wanted || (value != value && wanted != wanted)) return 0;
    const double difference = std::fabs(value - wanted);
    return difference < infinity ? difference : double{infinity};
  }
};

struct Largest {
  Magnitudes magnitudes;

  KOKKOS_FUNCTION void operator()(std::int64_t i, double& largest) const {
    const double magnitude = magnitudes[i];
    if (magnitude > largest) largest = magnitude;
  }
};

struct SumOfSquares {
  Magnitudes magnitudes;
  double unit;

  KOKKOS_FUNCTION void operator()(std::int64_t i, double& sum) const {
    const double scaled = magnitudes[i] / unit;
    sum += scaled * scaled;
  }
};

struct Norms {
  double largest = 0;
  double euclidean = 0;
};

/// Squares are taken in units of the largest value, so that they neither overflow nor vanish.
Norms norms_of(const Elements& elements, const Magnitudes& magnitudes) {
  double largest = 0;
  Kokkos::parallel_reduce("voxfuse::cli::largest", elements, Largest{magnitudes},
                          Kokkos::Max<double>(largest));
  if (largest <= 0) return {};
  if (largest == infinity) return {infinity, infinity};
  double sum = 0;
  Kokkos::parallel_reduce("voxfuse::cli::sum_of_squares", elements,
                          SumOfSquares{magnitudes, largest}, sum);
  return {largest, largest * std::sqrt(sum)};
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

std::string kokkos_version() {
  return std::to_string(KOKKOS_VERSION / 10000) + '.' + std::to_string(KOKKOS_VERSION / 100 % 100) +
         '.' + std::to_string(KOKKOS_VERSION % 100);
}

DeviceArray::DeviceArray(const std::string& name, Precision precision, const Placement& placement)
    : name_(name), precision_(precision), placement_(placement) {
  const Shape& shape = placement.allocated;
  const double needed = io::detail::bytes_of(shape, size_of(precision));
  // The host's allocator may promise memory that is not there, and 2^60 bytes could overflow.
  if (backend_is_host() || needed > 0x1p60) {
    io::detail::check_fits_in_memory(name, shape, size_of(precision));
  }
  try {
    const auto memory = std::make_shared<Bytes>(
        Kokkos::view_alloc(Kokkos::WithoutInitializing, "voxfuse::cli::" + name),
        static_cast<std::size_t>(shape.elements()) * size_of(precision));
    memory_ = {memory, memory->data()};
  } catch (const std::exception&) {
    throw Error(name, "has shape " + to_string(shape) + " and needs " +
                          io::detail::format_bytes(needed) + ", which " + backend_name() +
                          " could not allocate");
  }
}

std::size_t DeviceArray::bytes() const {
  return static_cast<std::size_t>(shape().elements()) * size_of(precision_);
}

void* DeviceArray::data() const {
  return memory_.get() + static_cast<std::size_t>(placement_.first) * size_of(precision_);
}

DeviceArray DeviceArray::flat() const {
  DeviceArray whole = *this;
  whole.placement_ = place_row_major({placement_.allocated.elements()});
  return whole;
}

void DeviceArray::write_from_host(const std::function<void(void*)>& produce) const {
  if (!backend_is_host()) io::detail::check_fits_in_memory(name_, shape(), size_of(precision_));
  const Bytes device(memory_.get(), bytes());
  const auto host = Kokkos::create_mirror_view(Kokkos::HostSpace(), device);
  Kokkos::fence();
  produce(host.data());
  Kokkos::deep_copy(device, host);
}

void DeviceArray::read_on_host(const std::function<void(const void*)>& consume) const {
  if (!backend_is_host()) io::detail::check_fits_in_memory(name_, shape(), size_of(precision_));
  const Bytes device(memory_.get(), bytes());
  Kokkos::fence();
  consume(Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), device).data());
}

DeviceArray draw(const std::string& name, const Shape& shape, const Distribution& distribution) {
  std::uint64_t seed = 0;
  for (const char letter : name) seed = scramble(seed + static_cast<unsigned char>(letter));
  DeviceArray array(name, Precision::float32, shape);
  Kokkos::parallel_for("voxfuse::cli::draw", elements_of(array),
                       Draw{static_cast<float*>(array.data()), seed, distribution});
  Kokkos::fence();
  return array;
}

DeviceArray convert(const DeviceArray& array, Precision precision, const Placement& placement) {
  if (array.precision() == precision && array.placement() == placement) return array;
  DeviceArray result(array.name(), precision, placement);
  if (placement.allocated != placement.shape) start_filling_with_nan(result);
  Kokkos::parallel_for("voxfuse::cli::convert", elements_of(array),
                       Convert{AsDouble(array), AsDouble(result)});
  Kokkos::fence();
  return result;
}

DeviceArray convert(const DeviceArray& array, Precision precision) {
  return convert(array, precision, place_row_major(array.shape()));
}

void start_filling_with_nan(const DeviceArray& array) {
  if (array.precision() == Precision::float64) {
    start_filling(array.flat(), std::numeric_limits<double>::quiet_NaN());
  } else if (array.precision() == Precision::float32) {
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
  using Clock = std::chrono::steady_clock;
  const Space space;
  const Clock::time_point before = Clock::now();
  start();
  space.fence();
  return std::chrono::duration<double, std::milli>(Clock::now() - before).count();
}

Difference compare(const DeviceArray& values, const DeviceArray& reference) {
  const Elements elements = elements_of(reference);
  const Norms size = norms_of(elements, {AsDouble(values), AsDouble(reference), false});
  const Norms error = norms_of(elements, {AsDouble(values), AsDouble(reference), true});
  if (size.largest > 0) return {error.euclidean / size.euclidean, error.largest / size.largest};
  const auto count = static_cast<double>(reference.shape().elements());
  return {count == 0 ? 0 : error.euclidean / std::sqrt(count), error.largest};
}

}  // namespace voxfuse::cli
