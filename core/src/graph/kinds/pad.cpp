// Padding of any width. A convolution after it takes it over where it can.
#include <algorithm>
#include <optional>
#include <utility>
#include <voxfuse/detail/boxes.hpp>
#include <voxfuse/error.hpp>

#include "common/text.hpp"
#include "graph/kinds/resampling.hpp"
#include "graph/node.hpp"

namespace voxfuse {
namespace detail {
namespace {

/// Pads of one kind along different axes share a pass, or the convolution that adds them.
std::optional<Pad> as_one_pad(Pad first, const Pad& second) {
  if (first.mode != second.mode || first.value != second.value) return {};
  for (std::size_t axis = 0; axis < first.before.size(); ++axis) {
    if (second.before[axis] + second.after[axis] == 0) continue;
    if (first.before[axis] + first.after[axis] > 0) return {};
    first.before[axis] = second.before[axis];
    first.after[axis] = second.after[axis];
  }
  return first;
}

std::int64_t padded_source(std::int64_t position, std::int64_t extent, PaddingMode mode) {
  if (position >= 0 && position < extent) return position;
  if (mode == PaddingMode::zeros) return ResampleTap::fills;
  if (mode == PaddingMode::replicate || extent == 1) return position < 0 ? 0 : extent - 1;
  const std::int64_t period = mode == PaddingMode::circular ? extent : 2 * (extent - 1);
  const std::int64_t phase = wrapped_position(position, period);
  return phase < extent ? phase : period - phase;
}

Resampling pad_taps(const Node& node, const Shape& source, const Box& box) {
  const Pad& how = node.get<Pad>();
  const auto tap_of = [&](std::size_t axis, std::int64_t position) {
    return tap_at(padded_source(position - how.before[axis], source[axis], how.mode));
  };
  return {all_taps(box, tap_of), how.value, "pad"};
}

void crop_pad(NodeCrop& crop, const Node& node, bool may_wrap) {
  Resampling resampling = pad_taps(node, crop.needs[0].extents, crop.box);
  narrow_source(crop, resampling);
  for (std::size_t axis = 0; axis < node.shape.size(); ++axis) {
    if (!may_wrap || !pads_circularly(node) || crop.box.extents[axis] >= node.shape[axis]) continue;
    crop.needs[0].start[axis] = crop.box.start[axis] - node.get<Pad>().before[axis];
    crop.needs[0].extents[axis] = crop.box.extents[axis];
    std::int64_t position = 0;
    for (ResampleTap& tap : taps_along(resampling, crop.box, axis)) tap = tap_at(position++);
  }
  crop.traits = set_work(crop, std::move(resampling));
}

std::string pad_settings(const Node& node) {
  return text(node.get<Pad>().before, static_cast<int>(node.get<Pad>().mode));
}

}  // namespace

const NodeKind pad_kind{
    .name = "pad",
    .crop = crop_pad,
    .lower = lower_resampling<pad_taps>,
    .check_limits = check_taps_fit,
    .pads_circularly =
        [](const Node& node) { return node.get<Pad>().mode == PaddingMode::circular; },
    .settings = pad_settings,
    .backward = resampling_backward,
    .makes_voxels = true};

int add_pad(Nodes& nodes, int source, const Pad& how) {
  const Shape given = nodes[source].shape;
  Shape shape = given;
  check_rank("input", shape, 1, axis_count);
  check_one_per_axis("before", how.before.size(), shape);
  check_one_per_axis("after", how.after.size(), shape);
  Pad added = how;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const auto crop_of = [&](std::int64_t width) {
      return -std::clamp<std::int64_t>(width, -shape[axis], 0);
    };
    const std::int64_t start = crop_of(how.before[axis]);
    const std::int64_t kept = shape[axis] - start - crop_of(how.after[axis]);
    added.before[axis] = std::clamp<std::int64_t>(how.before[axis], 0, max_extent);
    added.after[axis] = std::clamp<std::int64_t>(how.after[axis], 0, max_extent);
    shape[axis] = kept + added.before[axis] + added.after[axis];
    if ((kept < 1 && given[axis] > 0) || shape[axis] > max_extent) {
      throw Error("before",
                  text("is ", how.before, " and after is ", how.after, "; they must keep part of ",
                       given, ", and each extent within ", max_extent));
    }
    source = add_slice(nodes, source, {axis, start, 1}, kept);
  }
  if (shape == nodes[source].shape) return source;
  if (const auto* earlier = nodes[source].as<Pad>()) {
    if (const std::optional<Pad> both = as_one_pad(*earlier, added)) {
      added = *both;
      source = nodes[source].sources[0];
    }
  }
  return add_node(nodes, added, {source}, shape);
}

}  // namespace detail

Graph::Value Graph::pad(const Value& x, const Pad& how) {
  return value_at(add_pad(nodes_, index_of("input", x), how));
}

}  // namespace voxfuse
