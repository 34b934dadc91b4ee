#include "network/move_tiling.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "plan/pass_tiling.hpp"
#include "plan/schedule.hpp"
#include "tensor/lifting.hpp"

namespace voxfuse::detail {

TensorRef reference_to(const Borrowed& tensor) {
  TensorRef reference =
      strided({0, {0, 1, 2, 3, 4}}, tensor.spec.type, lifted(tensor.spec).strides);
  reference.data = const_cast<void*>(tensor.data);
  return reference;
}

WindowTiling tile_merge(const Merge& merge, const Shape& source) {
  const Span span{
      {merge.over_samples, merge.over_channels, true, true, true}, c_axis, merge.group_size};
  const auto extent = [&](std::size_t axis) { return static_cast<int>(source[axis]); };
  return tile_windows(window_of(span, {extent(1), extent(2), 1, 1, extent(0)}), true);
}

ResampleTiling tile_resample(const TensorSpec& target, int thread_channels) {
  const auto extent = [&](int axis) { return static_cast<int>(target.shape[axis]); };
  const int runs = divide_up(extent(d_axis), ResampleTiling::run_planes);
  const std::int64_t items = target.shape.elements() / thread_channels / extent(d_axis) * runs;
  return {.samples = extent(n_axis),
          .voxels = {extent(d_axis), extent(h_axis), extent(w_axis)},
          .thread_channels = thread_channels,
          .channels = Divider(extent(c_axis) / thread_channels),
          .runs = Divider(runs),
          .rows = Divider(extent(h_axis)),
          .columns = Divider(extent(w_axis)),
          .channels_last = target.strides[c_axis] < target.strides[w_axis],
          .items = items,
          .teams = league_size(divide_up(items, ResampleTiling::team_items))};
}

int resampled_together(const Resampling& resampling, const Borrowed& source,
                       const Borrowed& target) {
  constexpr int quad = 4;
  const auto has_quads = [](const Borrowed& tensor) {
    const auto& [type, shape, strides] = tensor.spec;
    std::int64_t starts = shape[c_axis];
    for (const int axis : {n_axis, d_axis, h_axis, w_axis})
      starts |= shape[axis] > 1 ? strides[axis] : 0;
    return strides[c_axis] == 1 && strides[c_axis] < strides[w_axis] && starts % quad == 0 &&
           reinterpret_cast<std::uintptr_t>(tensor.data) % (quad * size_of(type)) == 0;
  };
  if (!has_quads(source) || !has_quads(target)) return 1;
  for (int channel = 0; channel < target.spec.shape[c_axis]; ++channel) {
    if (resampling.taps[target.spec.shape[n_axis] + channel].first != channel) return 1;
  }
  return quad;
}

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

}  // namespace voxfuse::detail
