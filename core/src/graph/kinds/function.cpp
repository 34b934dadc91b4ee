// Functions of values that broadcast, and elements that computed indices name.
#include <algorithm>
#include <voxfuse/error.hpp>

#include "common/text.hpp"
#include "graph/node.hpp"

namespace voxfuse {
namespace detail {
namespace {

/// Sources align from their last axes, and are needed whole where they are broadcast.
void crop_broadcast(NodeCrop& crop, const Node& node, bool /*may_wrap*/) {
  const auto* const take = node.as<Take>();
  for (Box& need : crop.needs) {
    const std::size_t missing = node.shape.size() - need.extents.size();
    for (std::size_t axis = 0; axis < need.extents.size(); ++axis) {
      const bool is_indexed = take && &need == crop.needs.data() && axis == take->axis;
      if (need.extents[axis] > 1 && !is_indexed)
        set_range(need, axis, range_of(crop.box, missing + axis));
    }
  }
}

template <class Work>
Lowered as_it_is(const Node& node, const Shape& /*source*/) {
  return node.get<Work>();
}

void check_indices(const Shape& x, const Shape& indices) {
  if (indices.size() != x.size())
    throw Error("indices", text("has shape ", indices, "; it must have as many axes as ", x));
}

}  // namespace

const NodeKind function_kind{
    .name = "function",
    .crop = crop_broadcast,
    .lower = as_it_is<Function>,
    .settings = [](const Node& node) { return std::string(name_of(node.get<Function>())); }};
const NodeKind take_kind{.name = "take",
                         .crop = crop_broadcast,
                         .lower = as_it_is<Take>,
                         .settings = [](const Node& node) { return text(node.get<Take>().axis); }};
const NodeKind scatter_kind{.name = "scatter",
                            .lower = as_it_is<Scattering>,
                            .moved_axis = [](const Node&, const Shape&, int) { return -1; },
                            .settings =
                                [](const Node& node) {
                                  return text(node.get<Scattering>().axis,
                                              static_cast<int>(node.get<Scattering>().how));
                                }};

}  // namespace detail

Graph::Value Graph::compute(Function function, const std::vector<Value>& operands) {
  if (function < Function::sin || function > Function::where) throw Error("function", "is unknown");
  const std::size_t count = function == Function::where ? 3 : (function > Function::is_nan ? 2 : 1);
  if (operands.size() != count)
    throw Error("operands", detail::text("has ", operands.size(), " values; ",
                                         detail::name_of(function), " takes ", count));
  std::vector<int> sources;
  Shape shape;
  for (const Value& operand : operands) {
    sources.push_back(index_of("operands", operand));
    shape = detail::broadcast_shape("operands", shape, operand.shape());
  }
  const int node = add_node(nodes_, function, sources, shape);
  // These turn a small relative error into a large one.
  if (function <= Function::round || function == Function::fmod || function == Function::remainder)
    detail::keep_wide(nodes_, sources[0]);
  return value_at(node);
}

Graph::Value Graph::take(const Value& x, const Value& indices, int axis) {
  const std::vector sources{index_of("input", x), index_of("indices", indices)};
  const std::size_t along = detail::position_in(x.shape(), axis);
  detail::check_indices(x.shape(), indices.shape());
  Shape others = x.shape();
  others[along] = 1;
  const int node = add_node(nodes_, detail::Take{along}, sources,
                            detail::broadcast_shape("indices", others, indices.shape()));
  detail::keep_wide(nodes_, sources[1]);
  return value_at(node);
}

Graph::Value Graph::scatter(const Value& x, const Value& indices, const Value& updates, int axis,
                            Scatter how) {
  const std::vector sources{index_of("input", x), index_of("indices", indices),
                            index_of("updates", updates)};
  const std::size_t along = detail::position_in(x.shape(), axis);
  detail::check_indices(x.shape(), indices.shape());
  if (detail::broadcast_shape("indices", indices.shape(), updates.shape()) != updates.shape())
    throw Error("indices", detail::text("has shape ", indices.shape(), ", more than the updates' ",
                                        updates.shape()));
  for (std::size_t other = 0; other < updates.shape().size(); ++other) {
    if (updates.shape().size() != x.shape().size() ||
        (other != along && updates.shape()[other] > x.shape()[other]))
      throw Error("updates", detail::text("has shape ", updates.shape(),
                                          ", which does not lie within ", x.shape()));
  }
  const int node = add_node(nodes_, detail::Scattering{along, how}, sources, x.shape());
  detail::keep_wide(nodes_, sources[1]);
  return value_at(node);
}

}  // namespace voxfuse
