#include "graph/summary.hpp"

#include <utility>

#include "tensor/lifting.hpp"

namespace voxfuse::detail {
namespace {

struct Uncut {
  static const NodeKind node_kind;
};

int no_moved_axis(const Node& /*node*/, const Shape& /*source*/, int /*position*/) { return -1; }

const NodeKind Uncut::node_kind{
    .name = "uncut",
    .view = [](const Node&, const Place& of_source) { return std::optional(of_source); },
    .moved_axis = no_moved_axis};

Statistic statistic_of(const Step& step, double count) {
  switch (step.kind) {
    case StepKind::sum:
      return {Reducer::sum};
    case StepKind::mean:
      return {.reducer = Reducer::sum, .scale = 1 / count};
    case StepKind::max:
      return {Reducer::max};
    case StepKind::min:
      return {Reducer::min};
    case StepKind::logsumexp:
      return {Reducer::exponentials};
    case StepKind::softmax:
      return {Reducer::exponentials, Outcome::normalising};
    case StepKind::subtract_mean:
      return {Reducer::moments, Outcome::centring};
    default:
      return {Reducer::moments, Outcome::normalising, 1, step.norm.eps};
  }
}

}  // namespace

const NodeKind Summary::node_kind{.name = "summary", .moved_axis = no_moved_axis};

const NodeKind merge_kind{.name = "merge", .lower = [](const Node& node, const Shape&) {
                            return Lowered(node.get<Merge>());
                          }};

SpanSizes span_sizes(const Step& step, const Shape& source) {
  const std::vector<bool> spanned = spanned_axes(step, source.size());
  SpanSizes sizes{source, 1};
  for (std::size_t axis = 0; axis < source.size(); ++axis) {
    if (spanned[axis]) sizes.count *= static_cast<double>(std::exchange(sizes.each[axis], 1));
  }
  return sizes;
}

int add_statistic(Nodes& nodes, const Step& step, int source, const Shape& summarised) {
  const Shape shape = nodes[source].shape;
  const std::vector<bool> spanned = spanned_axes(step, shape.size());
  Merge merge{.over_samples = spanned[n_axis],
              .over_channels = shape.size() > c_axis && spanned[c_axis]};
  if (step.kind == StepKind::group_norm)
    merge.group_size = static_cast<int>(shape[c_axis] / step.groups);
  merge.statistic = statistic_of(step, span_sizes(step, shape).count);
  const int summary =
      add_node(nodes, Summary{merge.statistic.reducer}, {add_reshape(nodes, source, summarised)},
               {1, summarised[n_axis], summarised[c_axis], merged_numbers});
  return add_node(
      nodes, merge, {summary},
      {merge.over_samples ? 1 : summarised[n_axis], merge.over_channels ? 1 : summarised[c_axis],
       merge.statistic.outcome == Outcome::value ? 1 : merged_numbers});
}

int add_field(Nodes& nodes, int merged, AffineField field, const Step& step, const Shape& source) {
  const Shape each = span_sizes(step, source).each;
  return add_reshape(nodes, add_slice(nodes, merged, {2, static_cast<int>(field), 1}, 1), each);
}

int add_uncut(Nodes& nodes, int source) {
  return add_node(nodes, Uncut{}, {source}, Shape(nodes[source].shape));
}

}  // namespace voxfuse::detail
