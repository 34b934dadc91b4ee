#pragma once

#include <cstddef>
#include <span>

namespace voxfuse::detail::winograd {

/// What each tap adds to the weight of one point of Winograd's filter: the taps' polynomial at the
/// point, over its distances to the others. The point after the `finite` ones is infinity.
template <class Factors>
Factors tap_factors(std::span<const double> finite, std::size_t point, int taps) {
  Factors factors{};
  if (point == finite.size()) {
    factors[taps - 1] = 1;
    return factors;
  }
  double factor = 1;
  for (std::size_t other = 0; other < finite.size(); ++other) {
    if (other != point) factor /= finite[point] - finite[other];
  }
  for (int tap = 0; tap < taps; ++tap, factor *= finite[point]) factors[tap] = factor;
  return factors;
}

}  // namespace voxfuse::detail::winograd
