#include "engines/boxing.hpp"

#include <algorithm>
#include <numeric>

#include "common/text.hpp"
#include "kernel/team.hpp"

namespace voxfuse::detail {

int even_part(int extent, int most, int unit) {
  if (most >= extent) return extent;
  most = most / unit * unit;
  return most == 0 ? 0 : round_up(divide_up(extent, divide_up(extent, most)), unit);
}

std::string to_string(const Demands& demands) {
  std::vector<std::string> items;
  const auto [d, h, w] = demands.window;
  if (demands.pools()) items.push_back(text("windows of (", d, ", ", h, ", ", w, ')'));
  if (demands.whole_channels) items.emplace_back("all channels");
  if (demands.whole_rows) items.emplace_back("whole rows");
  return joined(items);
}

std::optional<Index3> window_cells(Index3 window, Index3 step) {
  const auto along = [](int size, int stride) {
    if (size == 1) return 1;
    return size % stride == 0 ? size / stride : 0;
  };
  const Index3 cells{along(window.d, step.d), along(window.h, step.h), along(window.w, step.w)};
  return cells.volume() == 0 ? std::nullopt : std::optional(cells);
}

Index3 cells_of(Index3 extents, Index3 step) {
  return {divide_up(extents.d, step.d), divide_up(extents.h, step.h), divide_up(extents.w, step.w)};
}

std::vector<Index3> box_choices(Index3 cells, Index3 unit, bool whole_rows, int capacity) {
  std::vector<Index3> choices;
  const auto add = [&](int width) {
    const int rows = even_part(cells.h, capacity / width, unit.h);
    if (rows == 0) return;
    const int planes = even_part(cells.d, capacity / width / rows, unit.d);
    const Index3 box{std::max(planes, 1), rows, width};
    if (std::find(choices.begin(), choices.end(), box) == choices.end()) choices.push_back(box);
  };
  // Widths fall by at least an eighth each time, which keeps the list short.
  for (int widest = capacity; widest >= 1;) {
    const int width = even_part(cells.w, widest, unit.w);
    if (width == 0 || (whole_rows && width < cells.w)) break;
    add(width);
    // Rows of whole 32-byte sectors may be worth some idle columns.
    add(round_up(width, std::lcm(unit.w, 8)));
    widest = width - divide_up(width, 8);
  }
  return choices;
}

std::optional<Index3> plain_box(Index3 cells, Index3 unit, bool whole_rows, int capacity) {
  // A box costs about as much as a quarter of its capacity more, and each cut row 8 cells more.
  const auto cost = [&](Index3 box) {
    const auto boxes = static_cast<double>(cells_of(cells, box).volume());
    const double row_ends = box.w >= cells.w ? 0 : 8.0 * box.d * box.h;
    return boxes * (round_up(static_cast<int>(box.volume()), 32) + capacity / 4.0 + row_ends);
  };
  const std::vector<Index3> choices = box_choices(cells, unit, whole_rows, capacity);
  if (choices.empty()) return std::nullopt;
  return *std::min_element(choices.begin(), choices.end(),
                           [&](Index3 a, Index3 b) { return cost(a) < cost(b); });
}

Boxes make_boxes(Index3 extents, Index3 step, Index3 box, int unit_depth, int stack) {
  const Index3 cells = cells_of(extents, step);
  const Index3 counts = cells_of(cells, box);
  stack = std::min(round_up(stack, box.d == 1 ? unit_depth : 1), counts.d);
  return {
      .cells = cells,
      .step = step,
      .phases = phases_in(extents, step),
      .last_phase = {(extents.d - 1) % step.d, (extents.h - 1) % step.h, (extents.w - 1) % step.w},
      .box = box,
      .grid = RowMajor(box),
      .stack = stack,
      .along_w = Divider(counts.w),
      .along_h = Divider(counts.h),
      .stacks = Divider(divide_up(counts.d, stack)),
      .along_d = counts.d};
}

std::string describe(const Boxes& boxes) {
  return text('(', boxes.box.d, ", ", boxes.box.h, ", ", boxes.box.w, ") voxels x ",
              boxes.phases.volume(), " phase(s) x ", boxes.stack, " box(es)");
}

SliceLayout layout_of(const Boxes& boxes, int channel_blocks) {
  return {channel_blocks, league_size(boxes.slice_count()), boxes.box, boxes.step};
}

}  // namespace voxfuse::detail
