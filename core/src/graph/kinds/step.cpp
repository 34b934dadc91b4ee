// A tail becomes one node for each step, so that fusing does not depend on how the caller shared
// the steps among calls.
#include <algorithm>
#include <map>
#include <utility>

#include "common/text.hpp"
#include "graph/kinds/sliding.hpp"
#include "graph/reverse.hpp"
#include "graph/step_rule.hpp"
#include "tensor/layout.hpp"
#include "tensor/lifting.hpp"

namespace voxfuse {
namespace detail {
namespace {

class StepAdder {
 public:
  StepAdder(Nodes& nodes, int source, const Tail& tail, std::map<std::string, int> saved)
      : nodes_(nodes),
        place_{"tail", steps_of(tail)},
        value_(source),
        names_(axes_of_rank(rank())),
        began_with_five_(rank() == axis_count),
        saved_(std::move(saved)) {
    check_rank("input", nodes[source].shape, 0, axis_count);
    check_length("tail", tail);
  }

  int add_all() {
    for (; place_.position < place_.steps.size(); ++place_.position)
      add(place_.steps[place_.position]);
    return value_;
  }

 private:
  [[nodiscard]] std::size_t rank() const { return nodes_[value_].shape.size(); }

  void add(Step step) {
    if (step.kind == StepKind::save && !step.name.empty() && step.name != "conv") {
      saved_[step.name] = value_;
      return;
    }
    if (is_pool(step) && rank() == 4 && began_with_five_) return pool_last_three(step);
    std::vector<int> sources{value_};
    lift_operand(step, sources);
    lift_window(step);
    const std::vector<int> positions = lift_axes(step);
    const bool drops = is_reduction(step) && !step.keepdim;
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

  /// As in a plan, dropping an axis does not make the tail that of a 2D network.
  void pool_last_three(const Step& step) {
    const Shape given = nodes_[value_].shape;
    value_ = add_reshape(nodes_, value_, {given[0], 1, given[1], given[2], given[3]});
    const Shape pooled = shape_after(step);
    value_ = add_reshape(nodes_, add_node(nodes_, step, {value_}, pooled),
                         {given[0], pooled[d_axis], pooled[h_axis], pooled[w_axis]});
  }

  /// Nothing unless the value is a constant, or one in another shape.
  [[nodiscard]] std::optional<Tensor> constant_at(int index) const {
    const Node& node = nodes_[index];
    if (node.is<Tensor>()) return node.get<Tensor>();
    const Tensor* const values = is_reshape(node) ? nodes_[node.sources[0]].as<Tensor>() : nullptr;
    if (!values || !is_row_major(values->spec())) return std::nullopt;
    return values->reshaped(node.shape);
  }

  /// A value of the graph becomes a source, and leaves an `Input` of its shape.
  void lift_operand(Step& step, std::vector<int>& sources) const {
    const Operand::Value by = step.by.value();
    int operand = -1;
    if (const auto* saved = std::get_if<Saved>(&by)) {
      const auto found = saved_.find(saved->name);
      if (found == saved_.end())
        place_.refuse(text("reads \"", saved->name, "\", which nothing before it saves"));
      operand = found->second;
    } else if (const auto* input = std::get_if<Input>(&by)) {
      operand = find_node(nodes_, input->name);
      if (operand < 0) place_.refuse("has an operand that is no value of this graph");
    }
    const Tensor* const given = std::get_if<Tensor>(&by);
    const std::optional<Tensor> constant =
        operand >= 0 ? constant_at(operand) : (given ? std::optional(*given) : std::nullopt);
    if (constant ? !*constant : operand < 0) return;
    const Shape& shape = constant ? constant->shape() : nodes_[operand].shape;
    if (shape.size() > rank()) {
      place_.refuse(text("has an operand of shape ", shape, " for a value of shape ",
                         nodes_[value_].shape, "; it must not have more axes"));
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
    const bool by_channels = kind == StepKind::group_norm || kind == StepKind::batch_norm ||
                             kind == StepKind::stored_batch_norm;
    const std::size_t least = is_pool(step) || kind == StepKind::instance_norm ? 3 : 2;
    if ((least == 3 || by_channels) && rank() < least) {
      place_.refuse(
          text("needs ", least, " axes or more; the value has shape ", nodes_[value_].shape));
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
      if (name < 0 || name >= axis_count) continue;  // and its rule refuses it
      if (found == names_.end()) {
        place_.refuse(text("names axis ", axis_names[name], ", which the value of shape ",
                           nodes_[value_].shape, " does not have"));
      }
      positions.push_back(static_cast<int>(found - names_.begin()));
      axis = static_cast<Axis>(axes_of_rank(rank())[positions.back()]);
    }
    return positions;
  }

  [[nodiscard]] Shape shape_after(const Step& step) const {
    PerAxis<int> extents{};
    std::ranges::copy(lifted(nodes_[value_].shape), extents.begin());
    return StepRule(place_, step, extents, axes_of_rank(axis_count)).result_shape();
  }

  Nodes& nodes_;
  StepPlace place_;
  int value_;
  std::vector<int> names_;  ///< of its axes
  bool began_with_five_;
  std::map<std::string, int> saved_;
};

void crop_pool(NodeCrop& crop, Step step, const Shape& shape) {
  for (const int axis : {n_axis, c_axis}) set_range(crop.needs[0], axis, range_of(crop.box, axis));
  PoolOptions& pool = step.pool;
  Triple padding_end = pool.padding_end.value_or(pool.padding);
  for_cut_axes(crop.box, shape, [&](std::size_t position, std::size_t axis) {
    const Sliding sliding{step.kernel_size[axis], pool.stride.value_or(step.kernel_size)[axis],
                          pool.padding[axis]};
    const Range reach = sliding.reach(range_of(crop.box, position));
    const Range read = within(reach, crop.needs[0].extents[position]);
    set_range(crop.needs[0], position, read);
    entry_of(pool.padding, axis) = read.begin - reach.begin;
    // With `ceil_mode`, the last window may pass the padding too.
    entry_of(padding_end, axis) = std::min(reach.end - read.end, padding_end[axis]);
  });
  pool.padding_end = padding_end;
  add_traits(crop, pool.padding, padding_end);
  crop.work = std::move(step);
}

void crop_step(NodeCrop& crop, const Node& node, bool /*may_wrap*/) {
  const Shape& shape = node.shape;
  const Step& step = node.get<Step>();
  if (is_pool(step)) return crop_pool(crop, step, shape);
  const std::vector<bool> spanned = spanned_axes(step, shape.size());
  const std::vector<int> names = axes_of_rank(shape.size());
  const auto* constant = std::get_if<Tensor>(&step.by.value());
  const bool has_channel_constants = is_norm(step) && step.kind != StepKind::layer_norm;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (spanned[axis] || (constant && constant->shape()[names[axis]] > 1) ||
        (has_channel_constants && axis == c_axis)) {
      set_range(crop.box, axis, {0, shape[axis]});
      continue;
    }
    // Shapes broadcast from their last axes.
    for (Box& need : crop.needs) {
      const std::size_t missing = shape.size() - need.extents.size();
      if (axis >= missing && need.extents[axis - missing] > 1)
        set_range(need, axis - missing, range_of(crop.box, axis));
    }
  }
}

std::string step_settings(const Node& node) {
  return text(name_of(node.get<Step>()), node.get<Step>().kernel_size);
}

}  // namespace

const NodeKind step_kind{.name = "step",
                         .crop = crop_step,
                         .settings = step_settings,
                         .backward = step_backward,
                         .may_pool = true};

int add_steps(Nodes& nodes, int source, const Tail& tail, std::map<std::string, int> saved) {
  return StepAdder(nodes, source, tail, std::move(saved)).add_all();
}

}  // namespace detail

Graph::Value Graph::apply(const Value& x, const Tail& steps) {
  const std::size_t first = nodes_.size();
  return value_at(end_call(nodes_, first, add_steps(nodes_, index_of("input", x), steps, {})));
}

}  // namespace voxfuse
