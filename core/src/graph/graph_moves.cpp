// The nodes that move elements about, or look for one.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <utility>
#include <voxfuse/error.hpp>

#include "common/text.hpp"
#include "graph/node.hpp"
#include "tensor/lifting.hpp"

namespace voxfuse {
namespace detail {
namespace {

std::size_t position_in(const Shape& shape, int axis, const char* argument = "axis") {
  const auto rank = static_cast<int>(shape.size());
  if (axis < -rank || axis >= rank) {
    throw Error(argument,
                text("names axis ", axis, ", which a value of shape ", shape, " does not have"));
  }
  return static_cast<std::size_t>(axis < 0 ? axis + rank : axis);
}

void check_one_per_axis(const char* argument, std::size_t count, const Shape& shape) {
  if (count != shape.size()) {
    throw Error(argument, text("has ", count, " values; it needs one for each axis of ", shape));
  }
}

Shape resized_shape(const Shape& input, const Resize& how) {
  if (!how.sizes.empty() || how.scales.empty())
    check_one_per_axis("sizes", how.sizes.size(), input);
  if (!how.scales.empty()) check_one_per_axis("scales", how.scales.size(), input);
  Shape shape = how.sizes;
  for (std::size_t axis = 0; axis < how.scales.size(); ++axis) {
    const double scale = how.scales[axis];
    const double extent = std::floor(static_cast<double>(input[axis]) * scale);
    if (!(scale > 0 && extent <= max_extent) ||
        (how.sizes.empty() && extent < 1 && input[axis] > 0)) {
      throw Error("scales", text("is (", joined(how.scales), "); it must turn each extent of ",
                                 input, " into one from 1 to ", max_extent));
    }
    if (how.sizes.empty()) shape.push_back(static_cast<std::int64_t>(extent));
  }
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if ((shape[axis] < 1 && input[axis] > 0) || shape[axis] > max_extent) {
      throw Error("sizes", text("is ", shape, "; each value must be from 1 to ", max_extent));
    }
    const bool stays = shape[axis] == input[axis] && (how.scales.empty() || how.scales[axis] == 1);
    if (how.mode == Resize::Mode::linear && axis <= c_axis && !stays) {
      throw Error(
          how.scales.empty() ? "sizes" : "scales",
          text("would turn ", input, " into ", shape, "; a linear resize must keep n and c"));
    }
  }
  return shape;
}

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

}  // namespace

int add_slice(Nodes& nodes, int source, const Stepping& stepping, std::int64_t count) {
  Shape shape = nodes[source].shape;
  if (count == shape[stepping.axis] && stepping.step == 1) return source;
  shape[stepping.axis] = count;
  return add_node(nodes, stepping, {source}, shape);
}

int add_reshape(Nodes& nodes, int source, const Shape& shape) {
  if (nodes[source].is<Reshape>()) source = nodes[source].sources[0];
  return shape == nodes[source].shape ? source : add_node(nodes, Reshape{}, {source}, shape);
}

int add_transpose(Nodes& nodes, int source, const std::vector<int>& order) {
  std::vector<int> joint = order;
  if (const auto* earlier = nodes[source].as<Permutation>()) {
    for (int& axis : joint) axis = earlier->order[axis];
    source = nodes[source].sources[0];
  }
  if (std::ranges::is_sorted(joint)) return source;
  Shape shape;
  for (const int axis : joint) shape.push_back(nodes[source].shape[axis]);
  return add_node(nodes, Permutation{std::move(joint)}, {source}, shape);
}

}  // namespace detail

using detail::text;

Graph::Value Graph::resize(const Value& x, const Resize& how) {
  const int source = index_of("input", x);
  detail::check_rank("input", x.shape(), 1, detail::axis_count);
  const Shape shape = detail::resized_shape(x.shape(), how);
  return value_at(shape == x.shape() ? source : add_node(nodes_, how, {source}, shape));
}

Graph::Value Graph::pad(const Value& x, const Pad& how) {
  int source = index_of("input", x);
  Shape shape = x.shape();
  detail::check_rank("input", shape, 1, detail::axis_count);
  detail::check_one_per_axis("before", how.before.size(), shape);
  detail::check_one_per_axis("after", how.after.size(), shape);
  Pad added = how;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const auto crop_of = [&](std::int64_t width) {
      return -std::clamp<std::int64_t>(width, -shape[axis], 0);
    };
    const std::int64_t start = crop_of(how.before[axis]);
    const std::int64_t kept = shape[axis] - start - crop_of(how.after[axis]);
    added.before[axis] = std::clamp<std::int64_t>(how.before[axis], 0, detail::max_extent);
    added.after[axis] = std::clamp<std::int64_t>(how.after[axis], 0, detail::max_extent);
    shape[axis] = kept + added.before[axis] + added.after[axis];
    if ((kept < 1 && x.shape()[axis] > 0) || shape[axis] > detail::max_extent) {
      throw Error("before",
                  text("is ", how.before, " and after is ", how.after, "; they must keep part of ",
                       x.shape(), ", and each extent within ", detail::max_extent));
    }
    source = detail::add_slice(nodes_, source, {axis, start, 1}, kept);
  }
  if (shape == nodes_[source].shape) return value_at(source);
  if (const auto* earlier = nodes_[source].as<Pad>()) {
    if (const std::optional<Pad> both = detail::as_one_pad(*earlier, added)) {
      added = *both;
      source = nodes_[source].sources[0];
    }
  }
  return value_at(add_node(nodes_, added, {source}, shape));
}

Graph::Value Graph::concat(const std::vector<Value>& parts, int axis) {
  if (parts.empty()) throw Error("parts", "is empty");
  std::vector<int> sources;
  sources.reserve(parts.size());
  for (const Value& part : parts) sources.push_back(index_of("parts", part));
  Shape shape = parts.front().shape();
  detail::check_rank("parts", shape, 1, detail::axis_count);
  const std::size_t along = detail::position_in(shape, axis);
  std::int64_t total = 0;
  for (const Value& part : parts) {
    if (part.shape().size() == shape.size()) shape[along] = part.shape()[along];
    if (part.shape() != shape) {
      throw Error("parts", text("have the shapes ", parts.front().shape(), " and ", part.shape(),
                                "; they may differ only along axis ", along));
    }
    total += shape[along];
  }
  shape[along] = total;
  return value_at(parts.size() == 1 ? sources[0]
                                    : add_node(nodes_, detail::Concat{along}, sources, shape));
}

Graph::Value Graph::slice(const Value& x, int axis, std::int64_t start, std::int64_t count,
                          std::int64_t step) {
  const int source = index_of("input", x);
  const std::size_t along = detail::position_in(x.shape(), axis);
  const std::int64_t extent = x.shape()[along];
  if (step == 0) throw Error("step", "is 0");
  if (start < 0 || start >= extent) {
    throw Error("start",
                text("is ", start, "; axis ", along, " of ", x.shape(), " has no such element"));
  }
  const std::int64_t most = 1 + (step > 0 ? (extent - 1 - start) / step : -(start / step));
  if (count < 1 || count > most) {
    throw Error("count", text("is ", count, "; from ", start, " in steps of ", step, " along axis ",
                              along, " of ", x.shape(), " it must be from 1 to ", most));
  }
  return value_at(detail::add_slice(nodes_, source, {along, start, count == 1 ? 1 : step}, count));
}

Graph::Value Graph::gather(const Value& x, int axis, const std::vector<std::int64_t>& positions) {
  int source = index_of("input", x);
  Shape shape = x.shape();
  detail::check_rank("input", shape, 1, detail::axis_count);
  const std::size_t along = detail::position_in(shape, axis);
  if (positions.empty()) throw Error("positions", "is empty");
  for (const std::int64_t position : positions) {
    if (position >= 0 && position < shape[along]) continue;
    throw Error("positions",
                text("has ", position, "; axis ", along, " of ", shape, " has no such element"));
  }
  shape[along] = std::ssize(positions);
  // Gathers along different axes share one pass.
  detail::Gather joint;
  if (const auto* earlier = nodes_[source].as<detail::Gather>();
      earlier != nullptr && !earlier->positions[along]) {
    joint = *earlier;
    source = nodes_[source].sources[0];
  }
  joint.positions[along] = std::make_shared<std::vector<int>>(positions.begin(), positions.end());
  return value_at(add_node(nodes_, std::move(joint), {source}, shape));
}

Graph::Value Graph::reshape(const Value& x, const Shape& shape) {
  const int source = index_of("input", x);
  if (shape.elements() != x.shape().elements()) {
    throw Error("shape", text("is ", shape, "; it must have as many elements as ", x.shape()));
  }
  return value_at(add_reshape(nodes_, source, shape));
}

Graph::Value Graph::transpose(const Value& x, const std::vector<int>& order) {
  const int source = index_of("input", x);
  detail::check_one_per_axis("order", order.size(), x.shape());
  std::vector<int> positions;
  for (const int axis : order) {
    const auto position = static_cast<int>(detail::position_in(x.shape(), axis, "order"));
    if (std::ranges::count(positions, position) > 0) {
      throw Error("order", text("names axis ", position, " twice"));
    }
    positions.push_back(position);
  }
  return value_at(add_transpose(nodes_, source, positions));
}

Graph::Value Graph::argmax(const Value& x, int axis, const ArgmaxOptions& options) {
  const int source = index_of("input", x);
  detail::check_rank("input", x.shape(), 1, detail::axis_count);
  const std::size_t along = detail::position_in(x.shape(), axis);
  Shape kept = x.shape();
  kept[along] = 1;
  Shape dropped;
  for (std::size_t other = 0; other < kept.size(); ++other) {
    if (other != along) dropped.push_back(kept[other]);
  }
  const int found = add_node(nodes_, detail::Argmax{along, options.last}, {source}, kept);
  const int last = add_reshape(nodes_, found, options.keepdim ? kept : dropped);
  nodes_[last].first_of_call = found;
  return value_at(last);
}

}  // namespace voxfuse
