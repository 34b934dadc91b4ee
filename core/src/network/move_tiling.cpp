#include "network/move_tiling.hpp"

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

}  // namespace voxfuse::detail
