#include "device.hpp"

#include <Kokkos_Core.hpp>
#include <chrono>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <voxfuse/error.hpp>

#include "system.hpp"
#include "text.hpp"

namespace voxfuse::cli {
namespace {

using Space = Kokkos::DefaultExecutionSpace;
using Bytes = Kokkos::View<char*, Space::memory_space>;
using Elements = Kokkos::RangePolicy<Space, Kokkos::IndexType<std::int64_t>>;

constexpr double infinity = std::numeric_limits<double>::infinity();

std::size_t size_of(Precision precision) {
  return precision == Precision::float32 ? sizeof(float) : sizeof(double);
}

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

/// An array of either precision, read as double.
struct AsDouble {
  const void* data;
  Precision precision;

  explicit AsDouble(const DeviceArray& array) : data(array.data()), precision(array.precision()) {}

  KOKKOS_FUNCTION double operator[](std::int64_t i) const {
    return precision == Precision::float32 ? static_cast<const float*>(data)[i]
                                           : static_cast<const double*>(data)[i];
  }
};

struct Widen {
  AsDouble from;
  double* to;

  KOKKOS_FUNCTION void operator()(std::int64_t i) const { to[i] = from[i]; }
};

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

DeviceArray::DeviceArray(const std::string& name, Precision precision, const Shape& shape)
    : name_(name), precision_(precision), shape_(shape) {
  auto needed = static_cast<double>(size_of(precision));
  for (const std::int64_t extent : shape) needed *= static_cast<double>(extent);
  // The host's allocator may promise memory that is not there, and 2^60 bytes could overflow.
  if (backend_is_host() || needed > 0x1p60) {
    io::detail::check_fits_in_memory(name, shape, size_of(precision));
  }
  try {
    const auto memory = std::make_shared<Bytes>(
        Kokkos::view_alloc(Kokkos::WithoutInitializing, "voxfuse::cli::" + name), bytes());
    data_ = memory->data();
    owner_ = memory;
  } catch (const std::exception&) {
    throw Error(name, "has shape " + to_string(shape) + " and needs " +
                          io::detail::format_bytes(needed) + ", which " + backend_name() +
                          " could not allocate");
  }
}

std::size_t DeviceArray::bytes() const {
  return static_cast<std::size_t>(shape_.elements()) * size_of(precision_);
}

void DeviceArray::write_from_host(const std::function<void(void*)>& produce) const {
  io::detail::check_fits_in_memory(name_, shape_, size_of(precision_));
  const Bytes device(static_cast<char*>(data_), bytes());
  const auto host = Kokkos::create_mirror_view(Kokkos::HostSpace(), device);
  Kokkos::fence();
  produce(host.data());
  Kokkos::deep_copy(device, host);
}

void DeviceArray::read_on_host(const std::function<void(const void*)>& consume) const {
  io::detail::check_fits_in_memory(name_, shape_, size_of(precision_));
  const Bytes device(static_cast<char*>(data_), bytes());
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

DeviceArray to_float64(const DeviceArray& array) {
  DeviceArray wide("float64 copy", Precision::float64, array.shape());
  Kokkos::parallel_for("voxfuse::cli::widen", elements_of(array),
                       Widen{AsDouble(array), static_cast<double*>(wide.data())});
  Kokkos::fence();
  return wide;
}

void start_filling_with_nan(const DeviceArray& array) {
  with_type(array.precision(), [&]<class T>(T) {
    const Kokkos::View<T*, Space::memory_space> values(static_cast<T*>(array.data()),
                                                       array.shape().elements());
    Kokkos::deep_copy(Space(), values, std::numeric_limits<T>::quiet_NaN());
  });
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
