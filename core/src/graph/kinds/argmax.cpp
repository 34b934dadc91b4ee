// The position of the largest value along an axis.
#include <voxfuse/detail/element_types.hpp>
#include <voxfuse/error.hpp>

#include "common/text.hpp"
#include "graph/node.hpp"

namespace voxfuse {
namespace detail {
namespace {

struct Argmax {
  static const NodeKind node_kind;
  Pick::Search search;
};

void crop_argmax(NodeCrop& crop, const Node& node, bool /*may_wrap*/) {
  const std::size_t axis = node.get<Argmax>().search.axis;
  const Range searched = range_of(crop.needs[0], axis);
  crop.needs[0] = crop.box;
  set_range(crop.needs[0], axis, searched);
}

void check_positions_are_exact(const Node& node, const Shape& source, ElementType type) {
  const std::int64_t extent = source[node.get<Argmax>().search.axis];
  if (extent <= largest_exact_in(type)) return;
  throw Error("graph", text("has an argmax over ", extent, " values; ", to_string(type),
                            " can count only ", largest_exact_in(type)));
}

const NodeKind Argmax::node_kind{
    .name = "argmax",
    .crop = crop_argmax,
    .lower = [](const Node& node,
                const Shape&) { return Lowered(Pick{node.get<Argmax>().search}); },
    .check_limits = check_positions_are_exact,
    .gives_indices = true,
    .may_pool = true};

}  // namespace
}  // namespace detail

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
  const int found = add_node(nodes_, detail::Argmax{{along, options.last}}, {source}, kept);
  const int last = add_reshape(nodes_, found, options.keepdim ? kept : dropped);
  nodes_[last].first_of_call = found;
  return value_at(last);
}

}  // namespace voxfuse
