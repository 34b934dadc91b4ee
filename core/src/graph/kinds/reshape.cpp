// The same elements, in row-major order, under another shape.
#include <numeric>
#include <utility>
#include <voxfuse/error.hpp>

#include "common/text.hpp"
#include "graph/reverse.hpp"

namespace voxfuse {
namespace detail {
namespace {

struct Reshape {
  static const NodeKind node_kind;
};

/// Axes of a reshape's source and target that hold the same elements. Each run starts with an axis
/// of more than one element, and no shorter runs would do.
struct ReshapedRun {
  std::size_t source_axis;
  std::size_t target_axis;
  std::int64_t elements;
};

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

/// A run can be cut where both its source and its target start an element of their first axis.
void crop_reshape(NodeCrop& crop, const Node& node, bool /*may_wrap*/) {
  const Shape& shape = node.shape;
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

int reshaped_axis(const Node& node, const Shape& source, int position) {
  for (const ReshapedRun& run : reshaped_runs(source, node.shape)) {
    if (std::cmp_equal(run.source_axis, position)) return static_cast<int>(run.target_axis);
  }
  return -1;
}

const NodeKind Reshape::node_kind{
    .name = "reshape",
    .crop = crop_reshape,
    .view = [](const Node& node,
               const Place& of_source) { return reshaped(of_source, node.shape); },
    .unview = [](const Node&, const Shape& source,
                 const Place& at) { return reshaped(at, source); },
    .moved_axis = reshaped_axis,
    .backward = [](Reverse& back) { back.give(0, back.gradient().reshaped(back.source_shape())); }};

}  // namespace

bool is_reshape(const Node& node) { return node.is<Reshape>(); }

int add_reshape(Nodes& nodes, int source, const Shape& shape) {
  if (nodes[source].is<Reshape>()) source = nodes[source].sources[0];
  return shape == nodes[source].shape ? source : add_node(nodes, Reshape{}, {source}, shape);
}

}  // namespace detail

Graph::Value Graph::reshape(const Value& x, const Shape& shape) {
  const int source = index_of("input", x);
  if (shape.elements() != x.shape().elements()) {
    throw Error("shape",
                detail::text("is ", shape, "; it must have as many elements as ", x.shape()));
  }
  return value_at(add_reshape(nodes_, source, shape));
}

}  // namespace voxfuse
