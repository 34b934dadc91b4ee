// What the tiled kernels read beside the input.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "tiled/tiling.hpp"

namespace voxfuse::detail::tiled {

/// A `Sweep` as kernels see it. A *term* is one input channel under one of its taps.
struct SweepEntry {
  int first_plane;
  int first_row;
  int taps;
  int first_term;
  std::int64_t first_weight;  ///< within a block
};

struct Tables {
  const SweepEntry* sweeps;
  const int* terms;             ///< where each term of a stage begins in the tile
  const float* channel_scales;  ///< one over the norm of each output channel's weights, by blocks
  /// [group][block][sweep][term][point][quad of output channels][tap along w][4]
  const float* weights;
  std::int64_t block_weights;
};

using RowFactors = std::array<double, filter_points>;

/// What each of `rows` taps along h adds to a point's weight: their polynomial at the point, over
/// its distances to the other points.
RowFactors row_factors(int point, int rows);

std::vector<std::byte> pack(const Layer& layer, const Tiling& tiling,
                            std::span<const double> weights);

std::size_t packed_bytes(const Layer& layer, const Tiling& tiling);

Tables tables_in(const std::byte* packed, const Layer& layer, const Tiling& tiling);

}  // namespace voxfuse::detail::tiled
