#include "graph/node_crop.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <span>
#include <utility>

#include "network/taps.hpp"
#include "tensor/lifting.hpp"

namespace voxfuse::detail {
namespace {

void crop_step(NodeCrop& crop, const Shape& shape) {
  const Step& step = std::get<Step>(crop.work);
  if (step.kind == StepKind::max_pool3d || step.kind == StepKind::avg_pool3d)
    return crop_pool(crop, shape);
  const std::vector<bool> spanned = spanned_axes(step, shape.size());
  const std::vector<int> names = axes_of_rank(shape.size());
  const auto* constant = std::get_if<Tensor>(&step.by.value());
  const bool has_channel_constants =
      step.kind >= StepKind::instance_norm && step.kind != StepKind::layer_norm;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (spanned[axis] || (constant && constant->shape()[names[axis]] > 1) ||
        (has_channel_constants && axis == c_axis)) {
      set_range(crop.box, axis, {0, shape[axis]});
      continue;
    }
    // Shapes broadcast from their last axes.
    for (Box& need : crop.needs) {
      const std::size_t missing = shape.size() - need.extents.size();
      if (axis >= missing && need.extents[axis - missing] > 1)
        set_range(need, axis - missing, range_of(crop.box, axis));
    }
  }
}

void crop_concat(NodeCrop& crop, std::size_t axis) {
  std::int64_t start = 0;
  for (Box& need : crop.needs) {
    Box wanted = crop.box;
    wanted.start[axis] -= start;
    start += need.extents[axis];
    need = overlap(need, wanted);
  }
}

void crop_stepping(NodeCrop& crop, Stepping& stepping) {
  const Range wanted = range_of(crop.box, stepping.axis);
  const std::int64_t first = stepping.start + wanted.begin * stepping.step;
  const std::int64_t last = stepping.start + (wanted.end - 1) * stepping.step;
  crop.needs[0] = crop.box;
  set_range(crop.needs[0], stepping.axis, {std::min(first, last), std::max(first, last) + 1});
  stepping.start = first - std::min(first, last);
  if (first == last) stepping.step = 1;
}

/// A run can be cut where both its source and its target start an element of their first axis.
void crop_reshape(NodeCrop& crop, const Shape& shape) {
  const Box wanted = std::exchange(crop.box, all_of(shape));
  const Shape source = crop.needs[0].extents;
  for (const ReshapedRun& run : reshaped_runs(source, shape)) {
    const std::int64_t source_step = run.elements / source[run.source_axis];
    const std::int64_t target_step = run.elements / shape[run.target_axis];
    const std::int64_t unit = std::lcm(source_step, target_step);
    const Range range = range_of(wanted, run.target_axis);
    const std::int64_t begin = range.begin * target_step / unit * unit;
    const std::int64_t end = round_up(range.end * target_step, unit);
    set_range(crop.needs[0], run.source_axis, {begin / source_step, end / source_step});
    set_range(crop.box, run.target_axis, {begin / target_step, end / target_step});
  }
}

/// Returns the positions that these taps read, and makes the taps count from the first of them.
Range rebase_taps(std::span<ResampleTap> taps) {
  Range read{INT64_MAX, 0};
  for (const ResampleTap& tap : taps) {
    if (tap.first == ResampleTap::fills) continue;
    read = {std::min<std::int64_t>(read.begin, tap.first),
            std::max<std::int64_t>(read.end, tap.second + 1)};
  }
  if (read.end == 0) return {0, 1};
  for (ResampleTap& tap : taps) {
    if (tap.first == ResampleTap::fills) continue;
    tap.first -= static_cast<int>(read.begin);
    tap.second -= static_cast<int>(read.begin);
  }
  return read;
}

void crop_resampling(NodeCrop& crop, const Node& node, bool may_wrap) {
  Resampling resampling = resampling_of(node, crop.needs[0].extents, crop.box);
  const auto* pad = node.as<Pad>();
  const std::vector<int> names = axes_of_rank(node.shape.size());
  std::span<ResampleTap> rest = resampling.taps;
  for (int name = 0; name < axis_count; ++name) {
    const auto count = static_cast<std::size_t>(lifted(crop.box.extents)[name]);
    const std::span<ResampleTap> taps = rest.first(count);
    rest = rest.subspan(count);
    const auto axis = static_cast<std::size_t>(std::ranges::find(names, name) - names.begin());
    if (axis == names.size()) continue;
    if (may_wrap && pad && pad->mode == PaddingMode::circular &&
        std::ssize(taps) < node.shape[axis]) {
      crop.needs[0].start[axis] = crop.box.start[axis] - pad->before[axis];
      crop.needs[0].extents[axis] = crop.box.extents[axis];
      for (int i = 0; i < std::ssize(taps); ++i) taps[i] = {i, i, {}};
    } else {
      set_range(crop.needs[0], axis, rebase_taps(taps));
    }
  }
  for (const ResampleTap& tap : resampling.taps) {
    crop.traits.insert(crop.traits.end(), {tap.first, tap.second,
                                           std::bit_cast<std::int64_t>(tap.weight.as<double>())});
  }
  crop.work = std::move(resampling);
}

}  // namespace

std::vector<bool> spanned_axes(const Step& step, std::size_t rank) {
  const bool is_batch_norm = step.kind == StepKind::batch_norm;
  const bool spans_voxels =
      is_batch_norm || step.kind == StepKind::instance_norm || step.kind == StepKind::group_norm;
  std::vector<bool> spanned;
  for (const int axis : axes_of_rank(rank)) {
    spanned.push_back(std::ranges::count(step.over.list, static_cast<Axis>(axis)) > 0 ||
                      (spans_voxels && axis >= d_axis) || (is_batch_norm && axis == n_axis));
  }
  return spanned;
}

std::vector<ReshapedRun> reshaped_runs(const Shape& source, const Shape& target) {
  std::vector<ReshapedRun> runs;
  if (source.elements() == 0) return runs;
  std::size_t from = 0;
  std::size_t to = 0;
  while (true) {
    while (from < source.size() && source[from] == 1) ++from;
    if (from == source.size()) return runs;
    while (target[to] == 1) ++to;
    ReshapedRun& run = runs.emplace_back(ReshapedRun{from, to, source[from]});
    ++from;
    for (std::int64_t taken = target[to++]; taken != run.elements;) {
      if (taken < run.elements) {
        taken *= target[to++];
      } else {
        run.elements *= source[from++];
      }
    }
  }
}

NodeCrop crop_node(const Nodes& nodes, int index, const Box& wanted, bool may_wrap) {
  const Node& node = nodes[index];
  NodeCrop crop{wanted, {}, node.work};
  for (const int source : node.sources) crop.needs.push_back(all_of(nodes[source].shape));
  if (node.is<Convolution>()) {
    crop_convolution(crop, node.shape, may_wrap);
  } else if (node.is<Step>()) {
    crop_step(crop, node.shape);
  } else if (node.resamples()) {
    crop_resampling(crop, node, may_wrap);
  } else if (const auto* concat = node.as<Concat>()) {
    crop_concat(crop, concat->axis);
  } else if (auto* stepping = std::get_if<Stepping>(&crop.work)) {
    crop_stepping(crop, *stepping);
  } else if (node.is<Reshape>()) {
    crop_reshape(crop, node.shape);
  } else if (const auto* permutation = node.as<Permutation>()) {
    for (std::size_t axis = 0; axis < node.shape.size(); ++axis)
      set_range(crop.needs[0], permutation->order[axis], range_of(wanted, axis));
  } else if (const auto* argmax = node.as<Argmax>()) {
    const Range searched = range_of(crop.needs[0], argmax->axis);
    crop.needs[0] = wanted;
    set_range(crop.needs[0], argmax->axis, searched);
  } else if (node.is<OutputPort>()) {
    crop.needs[0] = wanted;
  } else {
    crop.box = all_of(node.shape);
  }
  return crop;
}

}  // namespace voxfuse::detail
