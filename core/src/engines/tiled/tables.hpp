// What the tiled kernels read beside the input.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "engines/tiled/tiling.hpp"
#include "engines/winograd/rule.hpp"

namespace voxfuse::detail::tiled {

/// A `TapGroup` as kernels see it. A *term* is one input channel under one of its taps.
struct TapGroupEntry {
  int first_plane;
  int first_row;
  int taps;
  int first_term;
  std::int64_t first_weight;  ///< within a block
};

struct Tables {
  const TapGroupEntry* tap_groups;
  const int* terms;  ///< where each term of a stage begins in the tile
  /// [group][block][tap group][term][point][quad of output channels][tap along w][4]
  const float* weights;
  const winograd::Rule* rule;  ///< only for Winograd's method; the channels' scales follow it
  std::int64_t block_weights;

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION const float* channel_scales() const {
    return reinterpret_cast<const float*>(rule + 1);
  }
};

std::vector<std::byte> term_tables(const Layer& layer, const Tiling& tiling);

std::vector<std::byte> pack(const Layer& layer, const Tiling& tiling,
                            std::span<const double> weights);

Tables tables_in(PackedAt packed, const Layer& layer, const Tiling& tiling);

}  // namespace voxfuse::detail::tiled
