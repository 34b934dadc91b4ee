#include "bench/roofline.hpp"

#include <Kokkos_Core.hpp>
#include <algorithm>
#include <cstdint>
#include <functional>
#include <voxfuse/limits.hpp>

#include "device.hpp"

namespace voxfuse::cli {
namespace {

using Space = Kokkos::DefaultExecutionSpace;
using Items = Kokkos::RangePolicy<Space, Kokkos::IndexType<std::int64_t>>;

constexpr bool on_host = std::is_same_v<Space, Kokkos::DefaultHostExecutionSpace>;

/// The best of several trials, of which the first also raise an idle device's clock.
double calls_per_second(const std::function<void()>& start) {
  constexpr int trials = on_host ? 2 : 8;
  constexpr int calls = on_host ? 1 : 8;  // hides the latency of a launch
  constexpr double most_milliseconds = 100;
  double best = 0;
  double spent = 0;
  for (int trial = 0; trial < trials && (trial < 2 || spent < most_milliseconds); ++trial) {
    const double milliseconds = milliseconds_of([&] {
      for (int call = 0; call < calls; ++call) start();
    });
    spent += milliseconds;
    best = std::max(best, 1e3 * calls / milliseconds);
  }
  return best;
}

struct Copy {
  /// The widest load of a GPU.
  struct alignas(16) Chunk {
    std::uint32_t words[4];
  };

  const Chunk* from;
  Chunk* to;

  KOKKOS_FUNCTION void operator()(std::int64_t i) const { to[i] = from[i]; }
};

template <class T>
struct MultiplyAdds {
  /// Independent sums: enough to hide the latency, and on a CPU to fill its vector registers.
  static constexpr int chains = on_host ? 128 / sizeof(T) : 8;
  /// So long a body makes the loop's own instructions count for little.
  static constexpr int unrolled = on_host ? 1 : 16;

  T* results;
  T factor;  ///< not a constant, so that the compiler folds nothing
  int rounds;

  KOKKOS_FUNCTION void operator()(std::int64_t i) const {
    T sums[chains];
    for (int chain = 0; chain < chains; ++chain) sums[chain] = static_cast<T>(i + chain);
    for (int round = 0; round < rounds; ++round) {
      for (int step = 0; step < unrolled; ++step) {
        for (T& sum : sums) sum = sum * factor + 1;
      }
    }
    T total = 0;
    for (const T sum : sums) total += sum;
    results[i] = total;
  }
};

template <class T>
double multiply_add_rate(ElementType type) {
  using Kernel = MultiplyAdds<T>;
  // A millisecond or more on a core, or on a large GPU.
  const std::int64_t items = std::int64_t{Space().concurrency()} * 16;
  constexpr int rounds = on_host ? 1 << 16 : 64;
  const DeviceArray results("multiply-adds", type, Shape{items});
  const Kernel kernel{static_cast<T*>(results.data()), static_cast<T>(0.99), rounds};
  const double flops =
      2.0 * Kernel::chains * Kernel::unrolled * rounds * static_cast<double>(items);
  return flops * calls_per_second([&] {
           Kokkos::parallel_for("voxfuse::cli::multiply_adds", Items(0, items), kernel);
         });
}

/// The library chooses its instructions at run time, so they may be wider than this file's.
double host_vector_rate() {
  using Host = Kokkos::DefaultHostExecutionSpace;
  const int cores = Host().concurrency();
  return cores * detail::exercise_vector_units() * calls_per_second([&] {
           Kokkos::parallel_for("voxfuse::cli::multiply_adds", Kokkos::RangePolicy<Host>(0, cores),
                                [](int /*core*/) { detail::exercise_vector_units(); });
         });
}

}  // namespace

double measure_bandwidth() {
  constexpr std::int64_t bytes = (on_host ? 64 : 512) << 20;
  const DeviceArray from("copy's source", ElementType::float64, Shape{bytes / 8});
  const DeviceArray to("copy's target", ElementType::float64, Shape{bytes / 8});
  fill_with_nan(from);
  const Copy copy{static_cast<const Copy::Chunk*>(from.data()),
                  static_cast<Copy::Chunk*>(to.data())};
  return 2.0 * bytes * calls_per_second([&] {
           Kokkos::parallel_for("voxfuse::cli::copy", Items(0, bytes / sizeof(Copy::Chunk)), copy);
         });
}

double measure_multiply_adds(ElementType type) {
  if (type == ElementType::float64) return multiply_add_rate<double>(type);
  return on_host ? host_vector_rate() : multiply_add_rate<float>(ElementType::float32);
}

double measure_tensor_cores() { return measure_tensor_flops(Space()); }

}  // namespace voxfuse::cli
