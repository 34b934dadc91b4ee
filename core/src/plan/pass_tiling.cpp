#include "plan/pass_tiling.hpp"

#include <algorithm>

namespace voxfuse::detail {

std::optional<MapTiling> tile_map(const PerAxis<int>& extents, ElementType type,
                                  const Demands& demands) {
  // The first lets five teams share a multiprocessor with room for a cache; every back end has
  // the second.
  constexpr int usual_bytes = 17 << 10;
  constexpr int most_bytes = 31 << 10;
  constexpr int usual_channels = 16;
  const auto element_bytes = static_cast<int>(size_of(type));
  const int channels = extents[c_axis];
  const int block = demands.whole_channels ? channels : std::min(channels, usual_channels);
  const int rows = round_up(block, slice_row_unit(element_bytes));
  const Index3 voxels = voxels_of(extents);
  for (const int bytes : {usual_bytes, most_bytes}) {
    const int columns = (bytes / element_bytes / rows - 4) / 32 * 32;
    const std::optional<Index3> box =
        plain_box(voxels, demands.window, demands.whole_rows, columns);
    if (!box) continue;
    const Boxes boxes = make_boxes(voxels, {1, 1, 1}, *box, demands.window.d);
    const int blocks = divide_up(channels, block);
    return MapTiling{
        .boxes = boxes,
        .samples = extents[n_axis],
        .channels = channels,
        .block_channels = block,
        .channel_blocks = Divider(blocks),
        .teams = league_size(boxes.stack_count() * blocks * extents[n_axis]),
        .scratch_bytes = rows * slice_pitch(static_cast<int>(box->volume())) * element_bytes};
  }
  return std::nullopt;
}

WindowTiling tile_windows(const PerAxis<WindowAxis>& axes, bool of_partials) {
  WindowTiling tiling{.of_partials = of_partials, .outputs = 1};
  double elements = 1;
  for (int axis = 0; axis < axis_count; ++axis) {
    tiling.axes[axis] = axes[axis];
    tiling.outputs_along[axis] = Divider(std::max(axes[axis].outputs, 1));
    tiling.outputs *= axes[axis].outputs;
    elements *= axes[axis].size;
    if (axes[axis].copies > 1) tiling.copy_axis = axis;
  }
  // Lanes help where outputs are too few to fill a GPU, or where they make reads contiguous.
  // One thread joins them, so they stay near the square root of the window.
  constexpr std::int64_t plenty_of_threads = 1 << 17;
  constexpr int sector_lanes = 8;
  int lanes = 1;
  for (int axis = axis_count - 1; axis >= 0; --axis) {
    int along = 1;
    while (2 * along <= axes[axis].size && 2 * lanes <= WindowTiling::team_items &&
           lanes * lanes <= 2 * elements &&
           (tiling.outputs * lanes < plenty_of_threads ||
            (axis == w_axis && axes[axis].size >= 2 * sector_lanes && lanes < sector_lanes))) {
      along *= 2;
      lanes *= 2;
    }
    tiling.lanes_along[axis] = Divider(along);
  }
  tiling.lanes = Divider(lanes);
  tiling.team_outputs = Divider(WindowTiling::team_items / lanes);
  tiling.teams = league_size(divide_up(tiling.outputs, tiling.team_outputs.divisor()));
  return tiling;
}

std::optional<WindowAxis> runs_to_join(const PerAxis<WindowAxis>& window) {
  // One team merges this many in the time of two launches, and so many teams keep memory busy.
  constexpr double longest_merge = 4096;
  constexpr double plenty_of_outputs = 512;
  constexpr int longest_run = 512;
  constexpr int shortest_run = 8;
  double partials = 1;
  double outputs = 1;
  for (const WindowAxis& axis : window) {
    partials *= axis.size;
    outputs *= axis.outputs;
  }
  const int extent = window[w_axis].extent;
  if (partials <= longest_merge || outputs >= plenty_of_outputs || extent < shortest_run) {
    return std::nullopt;
  }
  const int size = divide_up(extent, divide_up(extent, longest_run));
  return WindowAxis{extent, divide_up(extent, size), size, size};
}

Pooling make_pooling(const SliceLayout& slices, Index3 window, Index3 outputs) {
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): the slices were made for this window
  const Index3 cells = *window_cells(window, slices.step);
  const auto along = [&](int Index3::*axis) {
    return Pooling::Axis{Divider(window.*axis), cells.*axis,
                         window.*axis == 1 ? slices.step.*axis : 1, outputs.*axis};
  };
  Pooling pooling{along(&Index3::d), along(&Index3::h), along(&Index3::w)};
  const Index3 windows = cells_of(slices.box, cells);
  pooling.windows = RowMajor(windows);
  pooling.window_count = Divider(static_cast<int>(windows.volume()));
  return pooling;
}

}  // namespace voxfuse::detail
