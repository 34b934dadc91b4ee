#include "storage.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <vector>

namespace voxfuse::cli {
namespace {

constexpr std::int64_t ghost_cells = 2;

}  // namespace

std::string to_string(Layout layout) {
  return std::array{"row-major", "channels-last", "left", "ghosted"}.at(
      static_cast<std::size_t>(layout));
}

Placement place_row_major(const Shape& shape) {
  return place(shape, std::string(shape.size(), 'n'), Layout::row_major);
}

Placement place(const Shape& shape, const std::string& axes, Layout layout) {
  std::vector<std::size_t> fastest_first(shape.size());
  std::iota(fastest_first.rbegin(), fastest_first.rend(), 0);
  if (layout == Layout::left) std::reverse(fastest_first.begin(), fastest_first.end());
  if (layout == Layout::channels_last) {
    std::stable_partition(fastest_first.begin(), fastest_first.end(),
                          [&](std::size_t axis) { return axes.at(axis) == 'c'; });
  }

  Placement placement{.shape = shape, .allocated = shape, .strides = shape};
  std::int64_t stride = 1;
  for (const std::size_t axis : fastest_first) {
    placement.strides[axis] = stride;
    if (layout == Layout::ghosted && axes.at(axis) != 'n' && axes.at(axis) != 'c') {
      placement.allocated[axis] += 2 * ghost_cells;
      placement.first += ghost_cells * stride;
    }
    // A tensor whose strides would overflow is empty, or is refused when it is allocated.
    const std::int64_t extent = std::max<std::int64_t>(placement.allocated[axis], 1);
    if (stride <= INT64_MAX / 4 / extent) stride *= extent;
  }
  if (std::find(shape.begin(), shape.end(), 0) != shape.end()) placement.first = 0;
  return placement;
}

std::string input_axes(const Shape& input) { return input.size() == 4 ? "cdhw" : "ncdhw"; }

std::string output_axes(const CaseSpec& spec, const Shape& input) {
  std::string axes = input_axes(input);
  for (const Fields& step : spec.tail) drop_axes(step, axes);
  return axes;
}

}  // namespace voxfuse::cli
