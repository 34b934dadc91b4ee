// One thread's products over one stage.
#pragma once

#include "engines/tiled/threads.hpp"

namespace voxfuse::detail::tiled {

struct Operands {
  const float* inputs;
  const float* weights;  ///< of the first four channels
  int to_second_quad;
  int term_weights;
  const int* terms;
  int term_count;
};

template <class M, int Index>
KOKKOS_FORCEINLINE_FUNCTION void add_products(const Operands& operands, Sums& totals) {
  constexpr Pattern pattern = pattern_at<Index>;
  const float* weights = operands.weights;
  const int* term = operands.terms;
  const int* const end = term + operands.term_count;
  const float* inputs = operands.inputs + *term;
  Sums sums = {};
  VOXFUSE_KEEP_LOOP
  do {
    float values[round_up(pattern.window(), 4)];
    read_quads(values, inputs);
    inputs = operands.inputs + *++term;
    VOXFUSE_UNROLL
    for (int tap = 0; tap < pattern.taps; ++tap) {
      if (tap % 3 == 0 && tap > 0) M::hold_loads();
      const Quad<float> quads[] = {quad_at(weights + 4 * tap),
                                   quad_at(weights + operands.to_second_quad + 4 * tap)};
      VOXFUSE_UNROLL
      for (int row = 0; row < strip_channels; ++row) {
        VOXFUSE_UNROLL
        for (int voxel = 0; voxel < strip_voxels; ++voxel) {
          const int input = pattern.input(voxel, tap);
          if (input >= 0) sums[row][voxel] += quads[row / 4].lane[row % 4] * values[input];
        }
      }
    }
    weights += operands.term_weights;
  } while (term != end);
  VOXFUSE_UNROLL
  for (int row = 0; row < strip_channels; ++row) {
    VOXFUSE_UNROLL
    for (int voxel = 0; voxel < strip_voxels; ++voxel) {
      totals[row][voxel] = M::afresh(totals[row][voxel] + sums[row][voxel]);
    }
  }
}

/// Finds the pattern among those from `First` to before `End`.
template <class M, int First, int End>
KOKKOS_FORCEINLINE_FUNCTION void multiply(int pattern, const Operands& operands, Sums& totals) {
  if constexpr (First + 1 == End) {
    add_products<M, First>(operands, totals);
  } else {
    constexpr int middle = (First + End) / 2;
    pattern < middle ? multiply<M, First, middle>(pattern, operands, totals)
                     : multiply<M, middle, End>(pattern, operands, totals);
  }
}

}  // namespace voxfuse::detail::tiled
