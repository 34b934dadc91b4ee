#include "plan/transposition.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <tuple>

#include "plan/pass_tiling.hpp"

namespace voxfuse::detail {
namespace {

/// The positions of a tensor's axes from the fastest to the slowest. Of two with equal strides
/// the later is the faster, and one that broadcasts is the slowest.
PerAxis<std::size_t> fastest_first(const Shape& strides) {
  PerAxis<std::size_t> positions;
  std::iota(positions.begin(), positions.end(), 0);
  const auto key = [&](std::size_t position) {
    const bool moves = position < strides.size() && strides[position] != 0;
    return std::tuple(position >= strides.size(), moves ? strides[position] : INT64_MAX,
                      axis_count - position);
  };
  std::ranges::sort(positions, {}, key);
  return positions;
}

}  // namespace

Order order_of(const TensorSpec& spec, const std::vector<int>& axes) {
  int last = -1;
  for (std::size_t position = 0; position < axes.size(); ++position) {
    if (spec.shape[position] > 1 && spec.strides[position] != 0) last = axes[position];
  }
  Order order = Order::rows;
  for (const std::size_t position : fastest_first(spec.strides)) {
    if (last < 0 || position >= axes.size() || axes[position] == last) break;
    if (spec.shape[position] <= 1) continue;
    if (axes[position] != c_axis) return Order::scattered;
    order = Order::channels_last;
  }
  return order;
}

TensorSpec laid_out_like(const TensorSpec& like, const Shape& shape, const std::vector<int>& axes) {
  TensorSpec spec = row_major(like.type, shape);
  if (shape.elements() == 0) return spec;
  const std::size_t first_axis = axis_count - like.shape.size();
  std::int64_t stride = 1;
  for (const std::size_t position : fastest_first(like.strides)) {
    const auto found = std::ranges::find(axes, static_cast<int>(first_axis + position));
    if (found == axes.end()) continue;
    spec.strides[found - axes.begin()] = stride;
    stride *= shape[found - axes.begin()];
  }
  return spec;
}

bool transposing_pays(const TensorSpec& spec, const std::vector<int>& axes) {
  // Reaching so many elements a sector at a time takes about as long as one more launch.
  constexpr std::int64_t fewest_elements = 1 << 17;
  // Keeps the size of each group of axes within an int.
  const std::int64_t elements = spec.shape.elements();
  const bool fits =
      elements <= max_extent || elements / max_extent < max_extent / std::ranges::max(spec.shape);
  return elements >= fewest_elements && fits && order_of(spec, axes) == Order::scattered;
}

TransposeTiling tile_transpose(const TensorSpec& source, const TensorSpec& target) {
  TransposeTiling tiling;
  const std::array groups{&tiling.along, &tiling.across};
  const std::array orders{fastest_first(source.strides), fastest_first(target.strides)};
  std::array<int, 2> counts{};
  PerAxis<bool> is_taken{};
  // The smaller group takes its fastest free axis, so both get long contiguous runs.
  for (std::size_t turn = 0; turn < source.shape.size(); ++turn) {
    const std::size_t side = tiling.along.size <= tiling.across.size ? 0 : 1;
    const std::size_t axis =
        *std::ranges::find_if(orders[side], [&](std::size_t next) { return !is_taken[next]; });
    is_taken[axis] = true;
    AxisGroup& group = *groups[side];
    const auto extent = static_cast<int>(source.shape[axis]);
    group.extents[counts[side]] = Divider(extent);
    group.strides[counts[side]++] = {source.strides[axis], target.strides[axis]};
    group.size *= extent;
  }
  const int side = transpose_side(static_cast<int>(size_of(source.type)));
  const std::int64_t tiles_along = divide_up(tiling.along.size, side);
  tiling.tiles_along = Divider(static_cast<int>(tiles_along));
  tiling.teams = league_size(tiles_along * divide_up(tiling.across.size, side));
  return tiling;
}

}  // namespace voxfuse::detail
