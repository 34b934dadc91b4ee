#include "sweeps/statistics.hpp"

#include <algorithm>
#include <optional>
#include <utility>
#include <voxfuse/error.hpp>

#include "graph/summary.hpp"
#include "sweeps/volume_axes.hpp"
#include "tensor/lifting.hpp"

namespace voxfuse::detail {
namespace {

/// The source's shape with axes of one element put in, so that the volume lies along its voxels.
/// Nothing unless the step then spans all of those.
std::optional<Shape> summarised_shape(const Step& step, const Shape& source,
                                      const VolumeAxes& axes) {
  std::size_t first = source.size();
  for (const int position : axes) {
    if (position != no_axis) first = std::min(first, static_cast<std::size_t>(position));
  }
  if (first == source.size()) return std::nullopt;
  first = std::min<std::size_t>(first, d_axis);
  const std::vector<bool> spanned = spanned_axes(step, source.size());
  Shape shape;
  for (std::size_t axis = 0; axis < d_axis; ++axis)
    shape.push_back(axis < first ? source[axis] : 1);
  for (std::size_t axis = first; axis < source.size(); ++axis) {
    if (source[axis] > 1 && !spanned[axis]) return std::nullopt;
    shape.push_back(source[axis]);
  }
  const bool loses_channels = first < d_axis && step.over.list.empty();
  return shape.size() > axis_count || loses_channels ? std::nullopt : std::optional(shape);
}

class StatisticsSplitter {
 public:
  explicit StatisticsSplitter(Nodes& nodes) : nodes_(nodes) {}

  /// A step whose constant operand, in its form for five axes, may be as large as the volume.
  int add_with_constant(Step step, int source, const Tensor& operand, const Shape& shape) {
    if (voxel_count(operand.shape()) == 1) {
      step.by = operand;
      return add_node(nodes_, std::move(step), {source}, shape);
    }
    const Tensor values = TensorAccess::lowered(operand, shape.size());
    return add_step(std::move(step), source, add_node(nodes_, values, {}, values.shape()), shape);
  }

  int split(const Step& step, int source, const Shape& summarised, const Shape& result) {
    const Shape shape = nodes_[source].shape;
    const int merged = add_statistic(nodes_, step, source, summarised);
    if (nodes_[merged].get<Merge>().statistic.outcome == Outcome::value)
      return add_reshape(nodes_, merged, result);

    const auto apply_field = [&](StepKind kind, int value, AffineField field) {
      return add_step({kind}, value, add_field(nodes_, merged, field, step, shape), shape);
    };
    int value = apply_field(StepKind::add, source, AffineField::shift);
    if (step.kind == StepKind::subtract_mean) return value;
    if (step.kind == StepKind::softmax)
      value = add_node(nodes_, Step{StepKind::activation, "exp"}, {value}, shape);
    value = apply_field(StepKind::multiply, value, AffineField::scale);
    for (const auto& [kind, parameter] :
         {std::pair(StepKind::multiply, step.norm.weight), {StepKind::add, step.norm.bias}}) {
      if (parameter) value = add_with_constant({kind}, value, on_its_axes(step, parameter), shape);
    }
    return value;
  }

  int split(Correlation how, int outputs, int inputs, const Shape& result) {
    how.as_partials = true;
    const Pad padding = take_padding(how, nodes_[outputs].shape, nodes_[inputs].shape);
    const int summary =
        add_node(nodes_, Summary{Reducer::sum, how}, {outputs, add_pad(nodes_, inputs, padding)},
                 {1, 1, result.elements(), merged_numbers});
    return add_reshape(nodes_, add_node(nodes_, Merge{}, {summary}, {1, result.elements(), 1}),
                       result);
  }

 private:
  int add_step(Step step, int source, int operand, const Shape& shape) {
    step.by = Input{"operand", row_major(ElementType::float32, lifted(nodes_[operand].shape))};
    return add_node(nodes_, std::move(step), {source, operand}, shape);
  }

  static Tensor on_its_axes(const Step& norm, const Tensor& parameter) {
    TensorSpec spec{parameter.type(), {1, 1, 1, 1, 1}, {1, 1, 1, 1, 1}};
    for (std::size_t i = 0; i < parameter.shape().size(); ++i) {
      const auto axis =
          static_cast<std::size_t>(norm.kind == StepKind::layer_norm ? norm.over.list[i] : Axis::c);
      spec.shape[axis] = parameter.shape()[i];
      spec.strides[axis] = parameter.spec().strides[i];
    }
    return TensorAccess::seen_as(parameter, spec);
  }

  Nodes& nodes_;
};

}  // namespace

SplitNodes with_statistics_split(const Nodes& nodes) {
  if (std::ranges::any_of(nodes, is_wide_port))
    throw Error("graph", "has gradients with `mixes_types`, which only a Network runs");
  const std::vector<VolumeAxes> axes = volume_axes_of(nodes);
  SplitNodes split;
  StatisticsSplitter splitter(split.nodes);
  for (int index = 0; index < std::ssize(nodes); ++index) {
    const Node& node = nodes[index];
    std::vector<int> sources = node.sources;
    for (int& source : sources) source = split.values[source];
    const std::size_t first = split.nodes.size();
    const Step* step = node.as<Step>();
    const Tensor* constant = step ? std::get_if<Tensor>(&step->by.value()) : nullptr;
    const std::optional<Shape> summarised =
        step ? summarised_shape(*step, nodes[node.sources[0]].shape, axes[node.sources[0]])
             : std::nullopt;
    // Blocks add up to a summary only if each has all samples and channels.
    const auto is_voxels = [](int position) { return position == no_axis || position >= d_axis; };
    if (node.is<Summary>() && !std::ranges::all_of(axes[node.sources[0]], is_voxels))
      sources[0] = add_uncut(split.nodes, sources[0]);
    if (summarised) {
      split.values.push_back(splitter.split(*step, sources[0], *summarised, node.shape));
    } else if (node.is<Correlation>() && axes[node.sources[0]] != no_volume &&
               std::ranges::count(axes[node.sources[0]], c_axis) == 0) {
      split.values.push_back(
          splitter.split(node.get<Correlation>(), sources[0], sources[1], node.shape));
    } else if (constant) {
      split.values.push_back(splitter.add_with_constant(*step, sources[0], *constant, node.shape));
    } else {
      split.values.push_back(add_node(split.nodes, node.work, std::move(sources), node.shape));
    }
    for (std::size_t added = first; added < split.nodes.size(); ++added) {
      split.nodes[added].name = name_of(nodes, index);
      split.nodes[added].largest_exact = node.largest_exact;
    }
  }
  return split;
}

}  // namespace voxfuse::detail
