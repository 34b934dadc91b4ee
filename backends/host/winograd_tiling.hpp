// The choice of filters and of a tile for Winograd's method.
#pragma once

#include <optional>
#include <string>

#include "host/direct_tiling.hpp"

namespace voxfuse::detail::host {

/// The transforms multiply rounding errors by up to five, so sums are shorter than direct ones.
inline constexpr int winograd_chain = 96;

/// The arrays of one box whose cells are Winograd tiles: some planes and rows of one column.
struct WinogradRoom {
  WinogradRoom(const StagedShape& shape, Index3 tiles, int points, int lanes);

  int plane_pitch;  ///< of the transformed input
  int run_pitch;
  int channel_pitch;
  int product_pitch;  ///< from one point's products to the next
  int points;

  [[nodiscard]] std::int64_t point_pitch(int in_channels) const {
    return odd_lines(std::int64_t{in_channels} * channel_pitch + line_floats);
  }
  [[nodiscard]] std::int64_t product_channel_pitch() const {
    return odd_lines(std::int64_t{points} * product_pitch + line_floats);
  }
};

struct WinogradTiling {
  Filtering d;
  Filtering h;
  StagedTile tile;
  Index3 box;  ///< in voxels
  ChannelBlocks channels;
  int team_blocks;  ///< blocks of one group that share the transformed input
  int stage_channels;
  std::int64_t floats;  ///< of scratch, besides the slice and the direct method's
  double cycles;        ///< of a pass
  DirectTiling direct;

  [[nodiscard]] Index3 tiles() const { return {tile.d.cells, tile.h.cells, tile.w.cells}; }
};

/// Empty if the engine may take the problem.
std::string winograd_refusal(const Problem& problem);

/// Nothing if no tile that meets the demands fits scratch.
std::optional<WinogradTiling> choose_winograd(const Problem& problem, const Routines& routines);

}  // namespace voxfuse::detail::host
