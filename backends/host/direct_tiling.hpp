// The choice of a tile for the direct method.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "host/slicing.hpp"
#include "host/staged_tile.hpp"
#include "kernel/slice.hpp"

namespace voxfuse::detail::host {

struct DirectTiling {
  StagedTile tile;
  Index3 box;  ///< in voxels
  ChannelBlocks channels;
  int stage_channels;   ///< a part of one group's inputs, or those of some whole groups
  bool slides;          ///< see `Sliding`
  std::int64_t floats;  ///< or doubles, of scratch, besides the slice
  double cycles;        ///< of a pass

  [[nodiscard]] Index3 cells() const { return {tile.d.cells, tile.h.cells, tile.w.cells}; }
};

/// A slice of doubles is a `Slice`, which the portable code finishes.
inline std::int64_t doubles_in_slice(Index3 box, int channels) {
  return round_up(channels, slice_row_unit(sizeof(double))) * (round_up(box.volume(), 32) + 4) +
         line_floats;
}

/// The distinct offsets of the taps along each axis, rising.
std::array<std::vector<int>, 3> tap_offsets(const std::vector<Phase>& phases);

/// Nothing if no tile that meets the demands fits scratch.
std::optional<DirectTiling> choose_direct(const Problem& problem, const Routines& routines);

/// The best for given blocks, of a convolution with one phase.
std::optional<DirectTiling> choose_direct(const Problem& problem, const Routines& routines,
                                          Index3 box, const ChannelBlocks& channels);

}  // namespace voxfuse::detail::host
