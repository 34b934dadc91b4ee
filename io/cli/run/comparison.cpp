#include "run/comparison.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <span>

#include "ranks.hpp"

namespace voxfuse::cli {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

/// Squares are taken in units of the largest value, so that they neither overflow nor vanish.
void include(Norms& norms, std::span<const double> magnitudes) {
  const double largest = std::ranges::max(magnitudes);
  if (largest == 0) return;
  double sum = 0;
  for (const double magnitude : magnitudes) sum += (magnitude / largest) * (magnitude / largest);
  norms.largest = std::max(norms.largest, largest);
  norms.euclidean =
      largest == infinity ? infinity : std::hypot(norms.euclidean, largest * std::sqrt(sum));
}

double distance(double value, double wanted) {
  if (value == wanted || (std::isnan(value) && std::isnan(wanted))) return 0;
  const double difference = std::abs(value - wanted);
  return std::isnan(difference) ? infinity : difference;
}

Norms of_all_ranks(const Norms& own) {
  Norms all{.largest = ranks::largest(own.largest)};
  for (const double part : ranks::gather(own.euclidean)) {
    all.euclidean = std::hypot(all.euclidean, part);
  }
  return all;
}

}  // namespace

void Comparison::add(const Box& box, const void* values) {
  if (!task_.expected) return;
  const Encoding& encoding = task_.encoding;
  std::array<double, 1024> errors{};
  std::array<double, 1024> sizes{};
  task_.expected->visit(box, [&](std::int64_t first, std::int64_t count, const double* wanted) {
    for (std::int64_t done = 0; done < count; done += std::ssize(errors)) {
      const std::int64_t length = std::min(std::ssize(errors), count - done);
      encoding.to_doubles(static_cast<const char*>(values) + (first + done) * encoding.bytes,
                          length, errors.data());
      for (std::int64_t i = 0; i < length; ++i) {
        errors[i] = distance(errors[i], wanted[done + i]);
        sizes[i] = std::isfinite(wanted[done + i]) ? std::abs(wanted[done + i]) : 0;
      }
      include(error_, std::span(errors).first(length));
      include(size_, std::span(sizes).first(length));
    }
  });
}

Difference Comparison::total() const {
  const Norms size = of_all_ranks(size_);
  return difference_of(of_all_ranks(error_), size, task_.outputs.front().shape.elements());
}

}  // namespace voxfuse::cli
