// The steps that look at more than one element: pools, reductions, softmax and norms.

#include "common/text.hpp"
#include "plan/lowering.hpp"

namespace voxfuse::detail {

void Lowering::pool(Value& value, Reducer reducer) {
  const auto tiles = [](const Step& step) {
    return step.pool.stride.value_or(step.kernel_size) == step.kernel_size &&
           step.pool.padding == Triple(0) && step.pool.padding_end.value_or(0) == Triple(0) &&
           !step.pool.ceil_mode;
  };
  PerAxis<WindowAxis> window = rule(value).pool_window();
  // Pools of one kind whose windows tile the volume make one pool with larger windows.
  while (place_.position + 1 < place_.steps.size() &&
         place_.steps[place_.position + 1].kind == step_->kind && tiles(*step_) &&
         tiles(place_.steps[place_.position + 1])) {
    Value pooled{.axes = value.axes};
    for (int axis = 0; axis < axis_count; ++axis) pooled.extents[axis] = window[axis].outputs;
    step_ = &place_.steps[++place_.position];
    const PerAxis<WindowAxis> next = rule(pooled).pool_window();
    for (int axis = 0; axis < axis_count; ++axis) {
      window[axis].outputs = next[axis].outputs;
      window[axis].stride = window[axis].size *= next[axis].size;
    }
    schedule_.decisions.push_back(
        text("folded ", place_of(place_.steps, place_.position), " into the pool before it"));
  }
  double elements = 1;
  for (const WindowAxis& axis : window) elements *= axis.size;
  value = builder_.pool(value, reducer, window, reducer == Reducer::sum ? 1 / elements : 1);
}

void Lowering::reduction(Value& value) {
  const StepKind kind = step_->kind;
  const std::vector<int> axes = rule(value).named_axes();
  const Span span = span_over(axes);
  if (kind == StepKind::sum || kind == StepKind::mean) {
    value = builder_.reduce(value, Reducer::sum, span,
                            kind == StepKind::mean ? mean_scale(value, axes) : 1);
  } else if (kind == StepKind::logsumexp) {
    value = builder_.reduce(value, Reducer::exponentials, span);
  } else {
    value = builder_.reduce(value, kind == StepKind::max ? Reducer::max : Reducer::min, span);
  }
  if (!step_->keepdim) std::erase_if(value.axes, [&](int axis) { return span.over[axis]; });
}

void Lowering::normalise(Value& value) {
  const Step& step = *step_;
  const StepRule::Norm norm = rule(value).norm(schedule_.input.shape.size() == axis_count);
  const auto apply = [&](Op op, Role role, const Tensor& parameter, const std::string& name) {
    if (!parameter) return;
    builder_.combine(
        value, op, constant({list_, place_.position, role}, parameter.shape(), norm.parameter_axes),
        "norm " + name);
  };
  if (step.kind == StepKind::stored_batch_norm) {
    apply(Op::subtract, Role::running_mean, step.running_mean, "running_mean");
    apply(Op::multiply, Role::running_inverse_deviation, step.running_var, "running_var");
  } else {
    const Statistic statistic{Reducer::moments, Outcome::normalising, 1, step.norm.eps};
    if (schedule_.links && schedule_.links->statistics &&
        place_.position + 1 == place_.steps.size()) {
      return builder_.leave_statistics(value, statistic, norm.span, *schedule_.links);
    }
    builder_.standardise(value, statistic, norm.span);
  }
  apply(Op::multiply, Role::weight, step.norm.weight, "weight");
  apply(Op::add, Role::bias, step.norm.bias, "bias");
}

}  // namespace voxfuse::detail
