// Chooses how a reduction runs: along a slice's rows, down its columns, or over a stored tensor.
#include <utility>

#include "plan/pass_builder.hpp"
#include "text.hpp"

namespace voxfuse::detail {
namespace {

std::string reducer_name(Reducer reducer) {
  return std::array{"sum", "max", "min", "moments"}[static_cast<std::size_t>(reducer)];
}

PerAxis<WindowAxis> window_of(const Span& span, const PerAxis<int>& extents) {
  PerAxis<WindowAxis> window;
  for (int axis = 0; axis < axis_count; ++axis) {
    const int extent = extents[axis];
    const int group = axis == span.group_axis ? span.group_size : 1;
    window[axis] = span.over[axis] ? WindowAxis{extent, 1, extent, 1, 0, 1}
                                   : WindowAxis{extent, extent, group, group, 0, group};
  }
  return window;
}

}  // namespace

Value PassBuilder::reduce(Value value, Reducer reducer, const Span& span, double scale) {
  return run(value, {{.reducer = reducer, .scale = scale}, span, false}).mean;
}

Value PassBuilder::pool(Value value, Reducer reducer, const PerAxis<WindowAxis>& window,
                        double scale) {
  return across_window(value, {.reducer = reducer, .scale = scale}, window).mean;
}

Value PassBuilder::statistic(Value& value, Reducer reducer, const Span& span, double scale) {
  return run(value, {{.reducer = reducer, .scale = scale}, span, true}).mean;
}

Moments PassBuilder::moments(Value& value, const Span& span, double eps) {
  return run(value, {{.reducer = Reducer::moments, .eps = eps}, span, true});
}

Moments PassBuilder::run(Value& value, const Request& request) {
  const Span& span = request.span;
  bool all_voxels = true;
  bool some_voxels = false;
  for (int axis = d_axis; axis < axis_count; ++axis) {
    if (value.extents[axis] == 1) continue;
    all_voxels = all_voxels && span.over[axis];
    some_voxels = some_voxels || span.over[axis] || axis == span.group_axis;
  }
  if (all_voxels && some_voxels) return across_voxels(value, request);
  const bool channels_alone =
      span.over[c_axis] && !some_voxels && (!span.over[n_axis] || value.extents[n_axis] == 1);
  if (channels_alone && request.statistic.reducer != Reducer::moments) {
    return across_channels(value, request);
  }
  return across_window(value, request.statistic, window_of(span, value.extents));
}

SliceCounts PassBuilder::slices_of(const Pass& pass) const {
  if (const auto* tiling = std::get_if<MapTiling>(&pass.work)) {
    return {tiling->channel_blocks.divisor(), tiling->voxel_blocks.divisor()};
  }
  return schedule_.chosen.engine->slices();
}

bool PassBuilder::prefers_storing(const Value& value) {
  const double bytes = static_cast<double>(value.shape().elements()) *
                       static_cast<double>(size_of(schedule_.input.type));
  const double storing = 2 * bytes / bytes_per_second_;
  const double recomputing = schedule_.chosen.engine->seconds();
  const bool stores = intermediate_ == Intermediate::cheapest
                          ? storing <= recomputing
                          : intermediate_ == Intermediate::store;
  schedule_.decisions.push_back(
      text("the convolution is ", stores ? "stored" : "recomputed", " after pass ",
           schedule_.passes.size() + 1,
           intermediate_ == Intermediate::cheapest ? "" : ", as the options require",
           " (estimates: store and reread ", storing * 1e3, " ms, recompute ", recomputing * 1e3,
           " ms)"));
  return stores;
}

void PassBuilder::add_reducing_pass(Value& value, Pass pass, const Request& request) {
  pass.reducer = request.statistic.reducer;
  pass.reduction = text(reducer_name(pass.reducer), " across ",
                        pass.across == Across::voxels ? "voxels" : "channels");
  if (request.needed_again && value.convolved && prefers_storing(value)) {
    value = temporary(value, value.extents);
    pass.store = value.source;
  }
  schedule_.passes.push_back(std::move(pass));
}

Moments PassBuilder::across_voxels(Value& value, const Request& request) {
  const Span& span = request.span;
  const int samples = value.extents[n_axis];
  const int channels = value.extents[c_axis];
  Pass pass = pass_over(value);
  const int voxel_blocks = slices_of(pass).voxel_blocks;
  const Value partials =
      temporary(value, {samples, channels, 1, 1, voxel_blocks}, 4 * size_of(schedule_.input.type));
  pass.across = Across::voxels;
  pass.reduced = partials.source;
  add_reducing_pass(value, std::move(pass), request);

  const int group = span.group_axis == c_axis ? span.group_size : 1;
  MergeArguments merge{.statistic = request.statistic,
                       .groups = span.over[c_axis] ? 1 : channels / group,
                       .group_channels = span.over[c_axis] ? channels : group,
                       .written_channels = group,
                       .samples = span.over[n_axis] ? samples : 1,
                       .voxel_blocks = voxel_blocks};
  const int result_samples = span.over[n_axis] ? 1 : samples;
  merge.teams = league_size(std::int64_t{result_samples} * merge.groups);
  return add_statistic_pass(
      {.work = merge, .source = partials.source, .reducer = request.statistic.reducer}, value,
      {result_samples, merge.groups * group, 1, 1, 1});
}

Moments PassBuilder::across_channels(Value& value, const Request& request) {
  Pass pass = pass_over(value);
  PerAxis<int> extents = value.extents;
  extents[c_axis] = slices_of(pass).channel_blocks;
  Value by_block = temporary(value, extents);
  pass.across = Across::channels;
  pass.scale = request.statistic.scale;
  pass.reduced = by_block.source;
  add_reducing_pass(value, std::move(pass), request);
  if (extents[c_axis] == 1) return {by_block, {}};
  return across_window(by_block, {.reducer = request.statistic.reducer},
                       window_of(request.span, extents));
}

Moments PassBuilder::across_window(Value& value, const Statistic& statistic,
                                   const PerAxis<WindowAxis>& window) {
  store(value);
  WindowArguments arguments{.statistic = statistic, .outputs = 1};
  PerAxis<int> extents;
  for (int axis = 0; axis < axis_count; ++axis) {
    arguments.axes[axis] = window[axis];
    extents[axis] = window[axis].outputs;
    arguments.outputs *= extents[axis];
  }
  arguments.teams = league_size(divide_up(arguments.outputs, WindowArguments::outputs_per_team));
  return add_statistic_pass(
      {.work = arguments, .source = value.source, .reducer = statistic.reducer}, value, extents);
}

Moments PassBuilder::add_statistic_pass(Pass pass, const Value& like, const PerAxis<int>& extents) {
  Moments result{temporary(like, extents), {}};
  if (pass.reducer == Reducer::moments) result.inverse_deviation = temporary(like, extents);
  pass.reduced = result.mean.source;
  pass.inverse_deviation = result.inverse_deviation.source;
  pass.reduction = reducer_name(pass.reducer);
  schedule_.passes.push_back(std::move(pass));
  return result;
}

}  // namespace voxfuse::detail
