// The same axes in another order.
#include <algorithm>
#include <utility>
#include <voxfuse/error.hpp>

#include "common/text.hpp"
#include "graph/reverse.hpp"

namespace voxfuse {
namespace detail {
namespace {

struct Permutation {
  static const NodeKind node_kind;
  std::vector<int> order;
};

void crop_permutation(NodeCrop& crop, const Node& node, bool /*may_wrap*/) {
  for (std::size_t axis = 0; axis < node.shape.size(); ++axis)
    set_range(crop.needs[0], node.get<Permutation>().order[axis], range_of(crop.box, axis));
}

int permuted_axis(const Node& node, const Shape& /*source*/, int position) {
  const std::vector<int>& order = node.get<Permutation>().order;
  return static_cast<int>(std::ranges::find(order, position) - order.begin());
}

std::optional<Place> view_permutation(const Node& node, const Place& of_source) {
  return transposed(of_source, node.get<Permutation>().order);
}

std::vector<int> order_back(const Node& node) {
  std::vector<int> back(node.shape.size());
  for (int axis = 0; axis < std::ssize(back); ++axis) back[axis] = permuted_axis(node, {}, axis);
  return back;
}

std::optional<Place> unview_permutation(const Node& node, const Shape& /*source*/,
                                        const Place& place) {
  return transposed(place, order_back(node));
}

const NodeKind Permutation::node_kind{
    .name = "transpose",
    .crop = crop_permutation,
    .view = view_permutation,
    .unview = unview_permutation,
    .moved_axis = permuted_axis,
    .settings = [](const Node& node) { return joined(node.get<Permutation>().order); },
    .backward =
        [](Reverse& back) { back.give(0, back.gradient().transposed(order_back(back.node()))); }};

}  // namespace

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

Graph::Value Graph::transpose(const Value& x, const std::vector<int>& order) {
  const int source = index_of("input", x);
  detail::check_one_per_axis("order", order.size(), x.shape());
  std::vector<int> positions;
  for (const int axis : order) {
    const auto position = static_cast<int>(detail::position_in(x.shape(), axis, "order"));
    if (std::ranges::count(positions, position) > 0) {
      throw Error("order", detail::text("names axis ", position, " twice"));
    }
    positions.push_back(position);
  }
  return value_at(add_transpose(nodes_, source, positions));
}

}  // namespace voxfuse
