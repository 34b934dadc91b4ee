#include "plan/copies.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "tensor/layout.hpp"

namespace voxfuse::detail {

PickTiling tile_pick(const Shape& source_strides, const TensorSpec& target, bool in_runs) {
  constexpr int shortest_run = 8;  // pays for locating it
  constexpr int longest_run = 256;
  std::array<std::size_t, Shape::max_rank> order{};
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t axis) { return target.strides[axis]; });
  PickTiling tiling{.run_axis = -1, .items = target.shape.elements() > 0 ? 1 : 0};
  for (const std::size_t axis : order) {
    if (axis >= target.shape.size() || target.shape[axis] <= 1) continue;
    const auto extent = static_cast<int>(target.shape[axis]);
    int run = 1;
    if (in_runs && tiling.run_axis < 0 && extent >= shortest_run) {
      tiling.run_axis = tiling.rank;
      tiling.run = run = std::min(extent, longest_run);
      tiling.run_extent = extent;
      tiling.run_source_stride = source_strides[axis];
      tiling.run_target_stride = target.strides[axis];
    }
    const int items = divide_up(extent, run);
    tiling.axes[tiling.rank++] = {Divider(items), run * source_strides[axis],
                                  run * target.strides[axis]};
    tiling.items *= items;
  }
  tiling.teams = league_size(divide_up(tiling.items, PickTiling::team_items));
  return tiling;
}

void launch_copy(const Device& device, const Borrowed& source, const Borrowed& target,
                 bool to_integers, const SearchedLine& line) {
  const bool is_wide = source.spec.type == ElementType::float64 ||
                       (target.spec.type == ElementType::float64 && !to_integers);
  device.launch(
      is_wide ? ElementType::float64 : ElementType::float32,
      PickArguments{
          .tiling = tile_pick(source.spec.strides, target.spec, device.reaches(MemoryKind::host)),
          .source = source.data,
          .source_type = source.spec.type,
          .target = const_cast<void*>(target.data),
          .target_type = target.spec.type,
          .integer_bytes = to_integers ? static_cast<int>(size_of(target.spec.type)) : 0,
          .search = line});
}

void enqueue_as_floats(const Device& device, const Borrowed& source, std::byte* target) {
  const TensorSpec plain = row_major(ElementType::float32, source.spec.shape);
  if (source.spec.type == plain.type && is_row_major(source.spec))
    return device.enqueue_copy(target, source.data, dense_bytes(plain.shape, plain.type));
  launch_copy(device, source, {.spec = plain, .data = target});
}

}  // namespace voxfuse::detail
