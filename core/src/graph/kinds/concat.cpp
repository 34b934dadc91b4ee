// Values side by side along an axis. A network has each written in its place.
#include <voxfuse/error.hpp>

#include "common/text.hpp"
#include "graph/reverse.hpp"

namespace voxfuse {
namespace detail {
namespace {

void crop_concat(NodeCrop& crop, const Node& node, bool /*may_wrap*/) {
  const std::size_t axis = node.get<Concat>().axis;
  std::int64_t start = 0;
  for (Box& need : crop.needs) {
    Box wanted = crop.box;
    wanted.start[axis] -= start;
    start += need.extents[axis];
    need = overlap(need, wanted);
  }
}

void concat_backward(Reverse& back) {
  const Term dy = back.gradient();
  Stepping part{back.node().get<Concat>().axis, 0, 1};
  for (std::size_t nth = 0; nth < back.node().sources.size(); ++nth) {
    const std::int64_t count = back.source_shape(nth)[part.axis];
    back.give(nth, {dy.graph(), add_slice(dy.nodes(), dy.index(), part, count)});
    part.start += count;
  }
}

}  // namespace

const NodeKind Concat::node_kind{
    .name = "concat", .crop = crop_concat, .backward = concat_backward};

}  // namespace detail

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
      throw Error("parts", detail::text("have the shapes ", parts.front().shape(), " and ",
                                        part.shape(), "; they may differ only along axis ", along));
    }
    total += shape[along];
  }
  shape[along] = total;
  return value_at(parts.size() == 1 ? sources[0]
                                    : add_node(nodes_, detail::Concat{along}, sources, shape));
}

}  // namespace voxfuse
