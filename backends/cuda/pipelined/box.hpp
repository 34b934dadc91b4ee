// The input of a stage as the copy engine brings it into scratch, with zeros outside the volume.
// That takes a converter no addresses, and a fraction of the first cache's time that its own loads
// do.
#pragma once

#include <optional>

#include "cuda/pipelined/tile.hpp"
#include "engines/engine.hpp"

namespace voxfuse::detail::cuda::pipelined {

/// The copy engine's unit, of addresses and of a box's rows.
inline constexpr int copy_unit_bytes = 16;

/// It has the input's order of axes: w or the channels are the fastest.
struct Box {
  int bytes = 0;  ///< 0 if converters load for themselves
  Index3 extents{};
  int unit_voxels = 1;  ///< it starts at a multiple of so many along w
  int voxel_bytes = 0;
  int channel_bytes = 0;

  /// In the input. Only a tile of several planes has a d.
  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION Index3 start(const Tile& tile, const Item& item) const {
    const Index3 first = tile.first_source(item);
    return {tile.planes > 1 ? first.d : 0, first.h, first.w & -unit_voxels};
  }

  /// In units of two bytes, and negative outside.
  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION int offset(Index3 start, Index3 source) const {
    const Index3 at{source.d - start.d, source.h - start.h, source.w - start.w};
    if (at.d >= extents.d || at.h >= extents.h || at.w >= extents.w) return INT32_MIN;
    return ((at.d * extents.h + at.h) * extents.w + at.w) * (voxel_bytes / 2);
  }
};

/// Nothing if the input's strides or padding do not allow it.
std::optional<Box> box_for(const Problem& problem, const Tile& tile, int channels);

}  // namespace voxfuse::detail::cuda::pipelined
