// Pools, and reductions over some of the voxel axes, in the slices of the pass before them.
#include <algorithm>
#include <utility>

#include "plan/pass_builder.hpp"

namespace voxfuse::detail {
namespace {

/// A team adds a window's planes one after another in the tensor's own precision, so they must be
/// few.
constexpr int max_window_planes = 64;
/// Far more than a slice holds, and few enough for tiles to be rounded up to them in an int.
constexpr int max_window_side = 1 << 20;

}  // namespace

Value PassBuilder::pool(Value value, Reducer reducer, const PerAxis<WindowAxis>& window,
                        double scale) {
  const bool tiles = std::all_of(window.begin(), window.end(), [](const WindowAxis& axis) {
    return axis.stride == axis.size && axis.padding == 0 &&
           std::int64_t{axis.outputs} * axis.size <= axis.extent;
  });
  const auto& [n, c, d, h, w] = window;
  const Index3 size{d.size, h.size, w.size};
  const bool tiles_voxels = tiles && n.size == 1 && c.size == 1;
  if (tiles_voxels && size == voxels_of(value.extents)) {
    return reduce(value, reducer, span_over({d_axis, h_axis, w_axis}), scale);
  }
  if (tiles_voxels && d.size <= max_window_planes && std::max(h.size, w.size) <= max_window_side) {
    if (size.volume() == 1) return value;
    const Index3 outputs{d.outputs, h.outputs, w.outputs};
    if (auto pooled = pool_in_slices(value, reducer, size, outputs, scale)) return *pooled;
  }
  return across_window(value, {.reducer = reducer, .scale = scale}, window);
}

std::optional<Value> PassBuilder::pool_in_slices(Value& value, Reducer reducer, Index3 window,
                                                 Index3 outputs, double scale) {
  const Demands demands{.window = window};
  const auto attach = [&](Pass& pass) {
    const Value pooled = temporary(
        value, {value.extents[n_axis], value.extents[c_axis], outputs.d, outputs.h, outputs.w});
    pass.pooling = make_pooling(slices_of(pass), window, outputs);
    pass.pooling.reducer = reducer;
    pass.pooling.scale = Number(scale);
    pass.pooled = pooled.source;
    return pooled;
  };

  const Index3 voxels = voxels_of(value.extents);
  const bool is_mean =
      reducer == Reducer::sum && scale == 1 / static_cast<double>(window.volume()) &&
      outputs == Index3{voxels.d / window.d, voxels.h / window.h, voxels.w / window.w};
  if (is_mean && mean_can_move(value) && value.checkpoint &&
      !schedule_.passes[value.checkpoint->pass].pooled &&
      schedule_.chosen.engine
          ->refusal_of({.windows = outputs, .across = Across::voxels, .reducer = Reducer::moments})
          .empty() &&
      engine_meets(demands)) {
    schedule_.decisions.emplace_back("folded an average pool into the pass before a norm");
    return with_steps_after_checkpoint(attach(schedule_.passes[value.checkpoint->pass]), value);
  }

  if (!arrange(value, demands)) return std::nullopt;
  Pass pass = pass_over(value, demands);
  Value pooled = attach(pass);
  schedule_.passes.push_back(std::move(pass));
  return pooled;
}

/// Starts a reduction over some voxel axes by pooling along one of them, so that the whole value
/// need not go to memory.
std::optional<Value> PassBuilder::shrink(Value& value, Reducer reducer, const Span& span,
                                         double scale) {
  if (reducer == Reducer::exponentials || value.in_memory() ||
      span.takes_all_voxels(value.extents)) {
    return std::nullopt;
  }
  // Windows that leave an engine room for a good tile.
  constexpr Index3 longest{32, 8, 16};
  const Index3 voxels = voxels_of(value.extents);
  const Index3 step =
      value.convolved && schedule_.geometry ? schedule_.geometry->output_step() : Index3{1, 1, 1};
  Index3 window{1, 1, 1};
  int index = d_axis;
  for (const auto axis : {&Index3::d, &Index3::h, &Index3::w}) {
    const int size = std::min(voxels.*axis, longest.*axis);
    if (!span.over[index++] || size <= window.volume() || step.*axis > longest.*axis) continue;
    window = {1, 1, 1};
    window.*axis = round_up(size, step.*axis);
  }
  if (window.volume() == 1) return std::nullopt;
  return pool_in_slices(value, reducer, window, cells_of(voxels, window), scale);
}

}  // namespace voxfuse::detail
