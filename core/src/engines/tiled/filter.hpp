// Winograd's minimal filter on the eight points 0, ±1, ±1/2, ±2 and infinity. It gives 9 - k
// outputs of k taps from eight products, and one transform of the input serves every k.
#pragma once

#include <cmath>

#include "kernel/compat.hpp"

namespace voxfuse::detail::tiled {

inline constexpr int filter_points = 8;
inline constexpr int most_filter_outputs = 6;
inline constexpr double finite_points[filter_points - 1] = {0, 1, -1, 0.5, -0.5, 2, -2};

/// The root mean square of a point's factors in the outputs. That of ±1 is 1.
struct Gains {
  float ends = 0;
  float half = 0;
  float two = 0;
};

inline Gains gains_for(int outputs) {
  const auto gain = [&](double point) {
    double squares = 0;
    for (int j = 0; j < outputs; ++j) squares += std::pow(point, 2 * j);
    return static_cast<float>(std::sqrt(squares / outputs));
  };
  return {gain(0), gain(0.5), gain(2)};
}

/// Each point's input, by the product of (x - p) over all other finite points p. Differences come
/// first, so a constant leaves exact zeros at every point but 1.
KOKKOS_FORCEINLINE_FUNCTION void to_points(float (&x)[filter_points]) {
  float rise[filter_points - 2];
  VOXFUSE_UNROLL
  for (int i = 0; i < filter_points - 2; ++i) rise[i] = x[i + 2] - x[i];
  const float even[] = {(x[2] + x[6]) - 4.25F * x[4], rise[4] - 4 * rise[2],
                        rise[4] - 0.25F * rise[2]};
  const float odd[] = {(x[1] + x[5]) - 4.25F * x[3], rise[3] - 4 * rise[1],
                       rise[3] - 0.25F * rise[1]};
  x[0] = (rise[0] + rise[4]) - 4.25F * rise[2];
  x[1] = even[0] + odd[0];
  x[2] = even[0] - odd[0];
  x[3] = even[1] + 0.5F * odd[1];
  x[4] = even[1] - 0.5F * odd[1];
  x[5] = even[2] + 2 * odd[2];
  x[6] = even[2] - 2 * odd[2];
  x[7] = (rise[1] + rise[5]) - 4.25F * rise[3];
}

/// Output j weighs each finite point by its j-th power, and the last output also takes infinity.
KOKKOS_FORCEINLINE_FUNCTION void to_outputs(float (&x)[filter_points], int outputs) {
  const float zero = x[0];
  const float infinity = x[7];
  const float pairs[2][3] = {{x[1] + x[2], x[3] + x[4], x[5] + x[6]},
                             {x[1] - x[2], x[3] - x[4], x[5] - x[6]}};
  VOXFUSE_UNROLL
  for (int j = 0; j < most_filter_outputs; ++j) {
    const auto power = static_cast<float>(1 << j);
    const float* const pair = pairs[j % 2];
    const float end = j == 0 ? zero : (j + 1 == outputs ? infinity : 0);
    x[j] = pair[0] + (1 / power * pair[1] + (power * pair[2] + end));
  }
}

}  // namespace voxfuse::detail::tiled
