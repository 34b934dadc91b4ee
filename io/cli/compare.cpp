#include "compare.hpp"

#include <cmath>
#include <limits>

#include "elements.hpp"

namespace voxfuse::cli {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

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

Difference difference_of(const Norms& error, const Norms& size, std::int64_t count) {
  if (size.largest > 0) return {error.euclidean / size.euclidean, error.largest / size.largest};
  return {count == 0 ? 0 : error.euclidean / std::sqrt(static_cast<double>(count)), error.largest};
}

Difference compare(const DeviceArray& values, const DeviceArray& reference) {
  const Elements elements = elements_of(reference);
  const Norms size = norms_of(elements, {AsDouble(values), AsDouble(reference), false});
  const Norms error = norms_of(elements, {AsDouble(values), AsDouble(reference), true});
  return difference_of(error, size, reference.shape().elements());
}

}  // namespace voxfuse::cli
