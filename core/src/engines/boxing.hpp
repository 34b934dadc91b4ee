// What a tail can ask of the slices of a pass, and the boxes that meet it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "kernel/boxes.hpp"

namespace voxfuse::detail {

struct Demands {
  Index3 window{1, 1, 1};  ///< a team owns whole windows of this many voxels
  bool whole_channels = false;
  bool whole_rows = false;

  [[nodiscard]] bool pools() const { return window.volume() > 1; }
  [[nodiscard]] bool covers(const Demands& other) const {
    return (!other.pools() || window == other.window) &&
           (whole_channels || !other.whole_channels) && (whole_rows || !other.whole_rows);
  }
  /// Keeps its own window, if it has one.
  [[nodiscard]] Demands with(const Demands& other) const {
    return {pools() ? window : other.window, whole_channels || other.whole_channels,
            whole_rows || other.whole_rows};
  }
};

std::string to_string(const Demands& demands);

/// How slices cover one sample.
struct SliceLayout {
  int channel_blocks;
  int voxel_blocks;
  Index3 box;   ///< the cells of the largest slice, where windows are demanded
  Index3 step;  ///< voxels from one cell to the next
};

/// The cells in a window; nothing if windows would begin in the middle of a cell.
std::optional<Index3> window_cells(Index3 window, Index3 step);

Index3 cells_of(Index3 extents, Index3 step);

/// The least size, in whole units, that cuts `extent` into as few parts as `most` does. 0 if none.
int even_part(int extent, int most, int unit);

/// Boxes of at most `capacity` cells, from wide to narrow. Each extent is a multiple of `unit` or
/// spans the volume, but the depth may also be 1.
std::vector<Index3> box_choices(Index3 cells, Index3 unit, bool whole_rows, int capacity);

/// The choice with the least waste for a kernel that has no halo to stage.
std::optional<Index3> plain_box(Index3 cells, Index3 unit, bool whole_rows, int capacity);

/// A stack has at least `stack` boxes, and whole units of `unit_depth` cells.
Boxes make_boxes(Index3 extents, Index3 step, Index3 box, int unit_depth, int stack = 1);

std::string describe(const Boxes& boxes);

SliceLayout layout_of(const Boxes& boxes, int channel_blocks);

}  // namespace voxfuse::detail
