// The nodes that plans run. A tail becomes one node for each step, so that fusing does not depend
// on how the caller shared the steps among calls.
#include <algorithm>
#include <map>
#include <numeric>
#include <utility>
#include <voxfuse/error.hpp>

#include "common/text.hpp"
#include "graph/node.hpp"
#include "plan/arguments.hpp"
#include "plan/lowering.hpp"
#include "plan/planner.hpp"
#include "tensor/lifting.hpp"

namespace voxfuse {
namespace detail {
namespace {

/// With `neutral` for the axes that a value of this rank lacks.
Triple flattened(const Triple& triple, std::size_t rank, std::int64_t neutral) {
  return {rank < 5 ? neutral : triple.d, rank < 4 ? neutral : triple.h, triple.w};
}

template <class Layer>
void lift_layer(Layer& layer, std::size_t rank) {
  if (layer.weight && layer.weight.shape().size() == rank) {
    layer.weight = TensorAccess::lifted(layer.weight, rank);
  }
  layer.stride = flattened(layer.stride, rank, 1);
  layer.dilation = flattened(layer.dilation, rank, 1);
  layer.padding = flattened(layer.padding, rank, 0);
  if (layer.padding_end) layer.padding_end = flattened(*layer.padding_end, rank, 0);
  if constexpr (std::is_same_v<Layer, ConvTranspose3d>) {
    layer.output_padding = flattened(layer.output_padding, rank, 0);
  }
}

/// The same layer with this padding too, if it can add it while it loads.
std::optional<Conv3d> with_padding(Conv3d layer, const Pad& pad, const Shape& unpadded) {
  const Shape before = lifted(pad.before, unpadded.size(), 0);
  const Shape after = lifted(pad.after, unpadded.size(), 0);
  const Triple begin = layer.padding;
  const Triple end = layer.padding_end.value_or(begin);
  const bool has_own = begin != Triple(0) || end != Triple(0);
  const bool are_zeros = pad.mode == PaddingMode::zeros && layer.padding_mode == pad.mode;
  if ((has_own && !are_zeros) || (pad.mode == PaddingMode::zeros && pad.value != 0)) return {};
  for (int axis = 0; axis < axis_count; ++axis) {
    const std::int64_t extent = lifted(unpadded)[axis];
    std::int64_t most = pad.mode == PaddingMode::reflect ? extent - 1 : max_extent;
    if (pad.mode == PaddingMode::circular) most = extent;
    if (std::max(before[axis], after[axis]) > (axis < d_axis ? 0 : most)) return {};
  }
  layer.padding = {begin.d + before[d_axis], begin.h + before[h_axis], begin.w + before[w_axis]};
  layer.padding_end = {end.d + after[d_axis], end.h + after[h_axis], end.w + after[w_axis]};
  layer.padding_mode = pad.mode;
  return layer;
}

int add_convolution(Nodes& nodes, int source, Convolution convolution) {
  const Shape input = nodes[source].shape;
  check_rank("input", input, 3, axis_count);
  std::visit([&](auto& layer) { lift_layer(layer, input.size()); }, convolution);
  const Shape five = output_shape(convolution, lifted(input));
  const Shape shape = lowered(five, input.size());
  if (lifted(shape) != five) {
    throw Error("weight", text("has shape ", weight_of(convolution).shape(),
                               "; its kernel must not add an axis to the input of shape ", input));
  }
  const auto* pad = nodes[source].as<Pad>();
  const auto* layer = std::get_if<Conv3d>(&convolution);
  if (pad && layer) {
    const int unpadded = nodes[source].sources[0];
    if (const auto merged = with_padding(*layer, *pad, nodes[unpadded].shape)) {
      return add_node(nodes, Convolution(*merged), {unpadded}, shape);
    }
  }
  return add_node(nodes, std::move(convolution), {source}, shape);
}

class StepAdder {
 public:
  StepAdder(Nodes& nodes, int source, const Tail& tail)
      : nodes_(nodes), steps_(steps_of(tail)), value_(source), names_(axes_of_rank(rank())) {
    check_rank("input", nodes[source].shape, 0, axis_count);
    check_length("tail", tail);
  }

  void save(const std::string& name) { saved_[name] = value_; }

  int add_all() {
    for (position_ = 0; position_ < steps_.size(); ++position_) add(steps_[position_]);
    return value_;
  }

 private:
  [[nodiscard]] std::size_t rank() const { return nodes_[value_].shape.size(); }

  [[noreturn]] void refuse(const std::string& reason) const {
    throw Error("tail", text(place_of(steps_, position_), ' ', reason));
  }

  void add(Step step) {
    if (step.kind == StepKind::save && !step.name.empty() && step.name != "conv")
      return save(step.name);
    std::vector<int> sources{value_};
    lift_operand(step, sources);
    lift_window(step);
    const std::vector<int> positions = lift_axes(step);
    const bool drops =
        step.kind >= StepKind::sum && step.kind <= StepKind::logsumexp && !step.keepdim;
    step.keepdim = true;
    const Shape shape = lowered(shape_after(step), rank());
    value_ = add_node(nodes_, std::move(step), std::move(sources), shape);
    if (!drops) return;
    Shape smaller;
    std::vector<int> names;
    for (int position = 0; position < std::ssize(names_); ++position) {
      if (std::ranges::count(positions, position) > 0) continue;
      smaller.push_back(shape[position]);
      names.push_back(names_[position]);
    }
    names_ = std::move(names);
    value_ = add_reshape(nodes_, value_, smaller);
  }

  /// A value of the graph becomes a source, and leaves an `Input` of its shape.
  void lift_operand(Step& step, std::vector<int>& sources) const {
    const Operand::Value by = step.by.value();
    int operand = -1;
    if (const auto* saved = std::get_if<Saved>(&by)) {
      const auto found = saved_.find(saved->name);
      if (found == saved_.end())
        refuse(text("reads \"", saved->name, "\", which nothing before it saves"));
      operand = found->second;
    } else if (const auto* input = std::get_if<Input>(&by)) {
      operand = find_node(nodes_, input->name);
      if (operand < 0) refuse("has an operand that is no value of this graph");
    }
    const Tensor* constant = operand < 0 ? std::get_if<Tensor>(&by) : nodes_[operand].as<Tensor>();
    if (constant ? !*constant : operand < 0) return;
    const Shape& shape = constant ? constant->shape() : nodes_[operand].shape;
    if (shape.size() > rank()) {
      refuse(text("has an operand of shape ", shape, " for a value of shape ", nodes_[value_].shape,
                  "; it must not have more axes"));
    }
    if (constant) {
      step.by = TensorAccess::lifted(*constant, rank());
    } else {
      step.by = Input{"operand", row_major(ElementType::float32, lifted(shape, rank()))};
      sources.push_back(operand);
    }
  }

  void lift_window(Step& step) const {
    const StepKind kind = step.kind;
    const bool is_pool = kind == StepKind::max_pool3d || kind == StepKind::avg_pool3d;
    const bool by_channels = kind == StepKind::group_norm || kind == StepKind::batch_norm ||
                             kind == StepKind::stored_batch_norm;
    const std::size_t least = is_pool || kind == StepKind::instance_norm ? 3 : 2;
    if ((least == 3 || by_channels) && rank() < least) {
      refuse(text("needs ", least, " axes or more; the value has shape ", nodes_[value_].shape));
    }
    PoolOptions& pool = step.pool;
    step.kernel_size = flattened(step.kernel_size, rank(), 1);
    pool.padding = flattened(pool.padding, rank(), 0);
    if (pool.stride) pool.stride = flattened(*pool.stride, rank(), 1);
    if (pool.padding_end) pool.padding_end = flattened(*pool.padding_end, rank(), 0);
  }

  /// Within a tail, axes keep their names when others are dropped. Returns their positions.
  std::vector<int> lift_axes(Step& step) const {
    std::vector<int> positions;
    for (Axis& axis : step.over.list) {
      const auto name = static_cast<int>(axis);
      const auto found = std::ranges::find(names_, name);
      if (name < 0 || name >= axis_count) continue;  // and the lowering refuses it
      if (found == names_.end()) {
        refuse(text("names axis ", axis_names[name], ", which the value of shape ",
                    nodes_[value_].shape, " does not have"));
      }
      positions.push_back(static_cast<int>(found - names_.begin()));
      axis = static_cast<Axis>(axes_of_rank(rank())[positions.back()]);
    }
    return positions;
  }

  /// A plan's own lowering checks the step.
  [[nodiscard]] Shape shape_after(const Step& step) const {
    Tail alone;
    TailAccess::append(alone, step);
    Schedule schedule{.input = row_major(ElementType::float32, lifted(nodes_[value_].shape))};
    PassBuilder builder(schedule, {Intermediate::store, 1, false, false});
    Value value = builder.adopt({Buffer::Home::input, schedule.input, sizeof(float)},
                                axes_of_rank(axis_count));
    try {
      Lowering(schedule, builder, {}, alone).run(ConstantSource::List::tail, alone, value);
    } catch (const Error& error) {
      const std::string said = error.what();
      const std::string start = text("tail: ", place_of(steps_of(alone), 0), ' ');
      if (said.starts_with(start)) refuse(said.substr(start.size()));
      throw;
    }
    return value.shape();
  }

  Nodes& nodes_;
  std::span<const Step> steps_;
  std::size_t position_ = 0;
  int value_;
  std::vector<int> names_;  ///< of its axes
  std::map<std::string, int> saved_;
};

/// Lets one name stand for all nodes from `first` on.
int end_call(Nodes& nodes, std::size_t first, int last) {
  if (std::cmp_greater_equal(last, first)) nodes[last].first_of_call = static_cast<int>(first);
  return last;
}

}  // namespace
}  // namespace detail

Graph::Value Graph::convolve(const Value& x, const Convolution& convolution, const Tail& tail) {
  const std::size_t first = nodes_.size();
  detail::StepAdder steps(nodes_,
                          detail::add_convolution(nodes_, index_of("input", x), convolution), tail);
  steps.save("conv");
  return value_at(detail::end_call(nodes_, first, steps.add_all()));
}

Graph::Value Graph::apply(const Value& x, const Tail& steps) {
  const std::size_t first = nodes_.size();
  const int last = detail::StepAdder(nodes_, index_of("input", x), steps).add_all();
  return value_at(detail::end_call(nodes_, first, last));
}

/// A convolution of one tap, with the last axis for its channels and the others for its voxels.
Graph::Value Graph::linear(const Value& x, const Tensor& weight, const Tensor& bias) {
  const std::size_t first = nodes_.size();
  int value = index_of("input", x);
  Shape shape = x.shape();
  detail::check_rank("input", shape, 1, detail::axis_count);
  const std::size_t last = shape.size() - 1;
  if (!weight) throw Error("weight", "is missing");
  if (weight.shape().size() != 2 || weight.shape()[1] != shape[last]) {
    throw Error("weight", detail::text("has shape ", weight.shape(), "; it must be (out, ",
                                       shape[last], ") for an input of shape ", shape));
  }
  if (shape.elements() == 0) {  // only a batch may be empty
    value = add_reshape(nodes_, value, {0, 1, shape[last]});
  } else if (shape.size() <= 2) {
    value = add_reshape(nodes_, value, {1, last == 0 ? 1 : shape[0], shape[last]});
  }
  std::vector<int> order(nodes_[value].shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::vector<int> back = order;
  std::rotate(order.begin() + 1, order.end() - 1, order.end());
  std::rotate(back.begin() + 1, back.begin() + 2, back.end());
  const Conv3d layer{.weight = detail::TensorAccess::lifted(weight, 2), .bias = bias};
  value = add_transpose(
      nodes_, detail::add_convolution(nodes_, add_transpose(nodes_, value, order), layer), back);
  shape[last] = weight.shape()[0];
  return value_at(detail::end_call(nodes_, first, add_reshape(nodes_, value, shape)));
}

}  // namespace voxfuse
