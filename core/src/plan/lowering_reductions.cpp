// The steps that look at more than one element: pools, reductions, softmax and norms.
#include <algorithm>
#include <cmath>

#include "common/text.hpp"
#include "plan/lowering.hpp"

namespace voxfuse::detail {

std::vector<int> Lowering::named_axes(const Value& value) const {
  if (step_->over.list.empty()) refuse("names no axis");
  std::vector<int> axes;
  for (const Axis named : step_->over.list) {
    const auto axis = static_cast<int>(named);
    if (axis < 0 || axis >= axis_count) refuse(text("names axis ", axis, ", which is no Axis"));
    if (std::find(value.axes.begin(), value.axes.end(), axis) == value.axes.end()) {
      refuse(text("names axis ", axis_names[axis], ", which the value of shape ", value.shape(),
                  " does not have"));
    }
    if (std::find(axes.begin(), axes.end(), axis) != axes.end()) {
      refuse(text("names axis ", axis_names[axis], " twice"));
    }
    axes.push_back(axis);
  }
  return axes;
}

PerAxis<WindowAxis> Lowering::pool_window(const Value& value) const {
  const Triple size = step_->kernel_size;
  const Triple stride = step_->pool.stride.value_or(size);
  const Triple padding = step_->pool.padding;
  const Triple padding_end = step_->pool.padding_end.value_or(padding);
  if (value.axes.size() < 4) refuse(text("needs 4 or 5 axes; the value has shape ", value.shape()));
  PerAxis<WindowAxis> window;
  for (int axis = 0; axis < axis_count; ++axis) {
    window[axis] = {.extent = value.extents[axis], .outputs = value.extents[axis]};
  }
  for (std::size_t i = 0; i < 3; ++i) {
    if (size[i] < 1 || size[i] > max_extent) {
      refuse(text("has kernel_size ", size, "; each value must be from 1 to ", max_extent));
    }
    if (stride[i] < 1 || stride[i] > max_extent) {
      refuse(text("has stride ", stride, "; each value must be from 1 to ", max_extent));
    }
    if (padding[i] < 0 || padding[i] > size[i] / 2) {
      refuse(text("has padding ", padding, "; it must be from 0 to half of kernel_size ", size));
    }
    if (padding_end[i] < 0 || padding_end[i] > size[i] / 2) {
      refuse(text("has padding_end ", padding_end, "; it must be from 0 to half of kernel_size ",
                  size));
    }
    WindowAxis& axis = window[value.axes[value.axes.size() - 3 + i]];
    const std::int64_t padded = axis.extent + padding[i] + padding_end[i];
    const std::int64_t slack = padded - size[i] + (step_->pool.ceil_mode ? stride[i] - 1 : 0);
    if (axis.extent == 0 || slack < 0) {
      refuse(text("has kernel_size ", size, ", which does not fit the value of shape ",
                  value.shape(), " with padding ", padding));
    }
    // The last window must start before the data ends.
    const std::int64_t last = std::min(slack, axis.extent + padding[i] - 1) / stride[i];
    axis.outputs = static_cast<int>(last + 1);
    const bool counts_padding = step_->pool.count_include_pad;
    const std::int64_t begin = counts_padding ? -padding[i] : 0;
    const std::int64_t end = axis.extent + (counts_padding ? padding_end[i] : 0);
    if (step_->kind == StepKind::avg_pool3d &&
        (begin > -padding[i] || last * stride[i] - padding[i] + size[i] > end)) {
      axis.counted_begin = static_cast<int>(begin);
      axis.counted_end = static_cast<int>(end);
    }
    axis.size = static_cast<int>(size[i]);
    axis.stride = static_cast<int>(stride[i]);
    axis.padding = static_cast<int>(padding[i]);
  }
  return window;
}

void Lowering::pool(Value& value, Reducer reducer) {
  const auto tiles = [](const Step& step) {
    return step.pool.stride.value_or(step.kernel_size) == step.kernel_size &&
           step.pool.padding == Triple(0) && step.pool.padding_end.value_or(0) == Triple(0) &&
           !step.pool.ceil_mode;
  };
  PerAxis<WindowAxis> window = pool_window(value);
  // Pools of one kind whose windows tile the volume make one pool with larger windows.
  while (position_ + 1 < steps_.size() && steps_[position_ + 1].kind == step_->kind &&
         tiles(*step_) && tiles(steps_[position_ + 1])) {
    Value pooled{.axes = value.axes};
    for (int axis = 0; axis < axis_count; ++axis) pooled.extents[axis] = window[axis].outputs;
    step_ = &steps_[++position_];
    const PerAxis<WindowAxis> next = pool_window(pooled);
    for (int axis = 0; axis < axis_count; ++axis) {
      window[axis].outputs = next[axis].outputs;
      window[axis].stride = window[axis].size *= next[axis].size;
    }
    schedule_.decisions.push_back(
        text("folded ", place_of(steps_, position_), " into the pool before it"));
  }
  double elements = 1;
  for (const WindowAxis& axis : window) elements *= axis.size;
  value = builder_.pool(value, reducer, window, reducer == Reducer::sum ? 1 / elements : 1);
}

void Lowering::reduction(Value& value) {
  const StepKind kind = step_->kind;
  const std::vector<int> axes = named_axes(value);
  const Span span = span_over(axes);
  if (kind == StepKind::sum || kind == StepKind::mean) {
    value = builder_.reduce(value, Reducer::sum, span,
                            kind == StepKind::mean ? mean_scale(value, axes) : 1);
  } else if (kind == StepKind::logsumexp) {
    value = builder_.reduce(value, Reducer::exponentials, span);
  } else {
    if (span.over[n_axis] && value.extents[n_axis] == 0) refuse("is over an empty batch");
    value = builder_.reduce(value, kind == StepKind::max ? Reducer::max : Reducer::min, span);
  }
  if (!step_->keepdim) std::erase_if(value.axes, [&](int axis) { return span.over[axis]; });
}

/// As in PyTorch, these norms take the first axis for samples and the second for channels.
void Lowering::channel_norm(Value& value) {
  const StepKind kind = step_->kind;
  std::vector<int> axes = value.axes;
  if (schedule_.input.shape.size() < axis_count) axes.insert(axes.begin(), n_axis);
  if (axes.size() < (kind == StepKind::instance_norm ? 3U : 2U)) {
    refuse(text("needs axes for samples, channels",
                kind == StepKind::instance_norm ? " and voxels" : "", "; the value has shape ",
                value.shape()));
  }
  const int channel_axis = axes[1];
  Span span = span_over({axes.begin() + 2, axes.end()});
  span.over[axes[0]] = kind == StepKind::batch_norm;
  if (kind == StepKind::group_norm) {
    const int channels = value.extents[channel_axis];
    if (step_->groups < 1 || channels % step_->groups != 0) {
      refuse(
          text("has num_groups ", step_->groups, "; it must divide the ", channels, " channels"));
    }
    span.group_axis = channel_axis;
    span.group_size = static_cast<int>(channels / step_->groups);
  }
  normalise(value, span, {channel_axis});
}

void Lowering::normalise(Value& value, const Span& span, const std::vector<int>& parameter_axes) {
  const Step& step = *step_;
  if (!std::isfinite(step.norm.eps) || step.norm.eps < 0) {
    refuse(text("has eps ", step.norm.eps, "; it must be finite and not negative"));
  }
  if (step.kind == StepKind::stored_batch_norm) {
    parameter(value, Op::subtract, Role::running_mean, step.running_mean, "running_mean",
              parameter_axes);
    parameter(value, Op::multiply, Role::running_inverse_deviation, step.running_var, "running_var",
              parameter_axes);
  } else {
    const Statistic statistic{Reducer::moments, Outcome::normalising, 1, step.norm.eps};
    if (schedule_.links && schedule_.links->statistics && !schedule_.links->summary &&
        position_ + 1 == steps_.size()) {
      return builder_.leave_statistics(value, statistic, span, *schedule_.links);
    }
    builder_.standardise(value, statistic, span);
  }
  if (step.norm.weight) {
    parameter(value, Op::multiply, Role::weight, step.norm.weight, "weight", parameter_axes);
  }
  if (step.norm.bias) parameter(value, Op::add, Role::bias, step.norm.bias, "bias", parameter_axes);
}

void Lowering::parameter(Value& value, Op op, Role role, const Tensor& tensor,
                         const std::string& name, const std::vector<int>& axes) {
  Shape expected;
  for (const int axis : axes) expected.push_back(value.extents[axis]);
  if (!tensor) refuse("has no " + name);
  if (tensor.shape() != expected) {
    refuse(text("has a ", name, " of shape ", tensor.shape(), "; it must be ", expected));
  }
  builder_.combine(value, op, constant({list_, position_, role}, expected, axes), "norm " + name);
}

}  // namespace voxfuse::detail
