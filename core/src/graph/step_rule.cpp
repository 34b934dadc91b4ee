#include "graph/step_rule.hpp"

#include <algorithm>
#include <cmath>
#include <voxfuse/error.hpp>

#include "common/text.hpp"
#include "tensor/layout.hpp"

namespace voxfuse::detail {

void StepPlace::refuse(const std::string& reason) const {
  throw StepError(list, place_of(steps, position), reason);
}

Shape StepRule::shape() const {
  Shape shape;
  for (const int axis : axes_) shape.push_back(extents_[axis]);
  return shape;
}

void StepRule::check_settings() const {
  const auto* constant = std::get_if<Tensor>(&step_.by.value());
  if (constant && !*constant) place_.refuse("has an operand that holds no tensor");
  if (step_.kind == StepKind::clamp) {
    if (!step_.min && !step_.max) place_.refuse("has neither a min nor a max");
    if (std::isnan(step_.min.value_or(0)) || std::isnan(step_.max.value_or(0)))
      place_.refuse("has a bound that is NaN");
  }
  if (step_.kind == StepKind::activation && std::ranges::count(activation_names(), step_.name) == 0)
    place_.refuse("is no activation; the names are " + joined(activation_names()));
  if (step_.kind == StepKind::save && (step_.name.empty() || step_.name == "conv"))
    place_.refuse(text("has the name \"", step_.name, "\"; it must not be empty or \"conv\""));
}

std::vector<int> StepRule::broadcast_axes(const Shape& operand) const {
  const auto mismatch = [&](const char* reason) {
    place_.refuse(
        text("has an operand of shape ", operand, " for a value of shape ", shape(), "; ", reason));
  };
  if (operand.size() > axes_.size()) mismatch("it must not have more axes");
  std::vector<int> axes(axes_.end() - static_cast<std::ptrdiff_t>(operand.size()), axes_.end());
  for (std::size_t position = 0; position < axes.size(); ++position) {
    const std::int64_t own = extents_[axes[position]];
    const std::int64_t other = operand[position];
    if (own != other && other != 1 && (own != 1 || other < 1 || other > max_extent)) {
      mismatch("counting from the last axis, extents must be equal or 1");
    }
  }
  return axes;
}

std::vector<int> StepRule::named_axes() const {
  if (step_.over.list.empty()) place_.refuse("names no axis");
  std::vector<int> axes;
  for (const Axis named : step_.over.list) {
    const auto axis = static_cast<int>(named);
    if (axis < 0 || axis >= axis_count)
      place_.refuse(text("names axis ", axis, ", which is no Axis"));
    if (std::find(axes_.begin(), axes_.end(), axis) == axes_.end()) {
      place_.refuse(text("names axis ", axis_names[axis], ", which the value of shape ", shape(),
                         " does not have"));
    }
    if (std::find(axes.begin(), axes.end(), axis) != axes.end()) {
      place_.refuse(text("names axis ", axis_names[axis], " twice"));
    }
    axes.push_back(axis);
  }
  const bool is_extreme = step_.kind == StepKind::max || step_.kind == StepKind::min;
  if (is_extreme && extents_[n_axis] == 0 && std::ranges::count(axes, n_axis) > 0)
    place_.refuse("is over an empty batch");
  return axes;
}

PerAxis<WindowAxis> StepRule::pool_window() const {
  const Triple size = step_.kernel_size;
  const Triple stride = step_.pool.stride.value_or(size);
  const Triple padding = step_.pool.padding;
  const Triple padding_end = step_.pool.padding_end.value_or(padding);
  if (axes_.size() < 4) place_.refuse(text("needs 4 or 5 axes; the value has shape ", shape()));
  PerAxis<WindowAxis> window;
  for (int axis = 0; axis < axis_count; ++axis) {
    window[axis] = {.extent = extents_[axis], .outputs = extents_[axis]};
  }
  for (std::size_t i = 0; i < 3; ++i) {
    if (size[i] < 1 || size[i] > max_extent) {
      place_.refuse(text("has kernel_size ", size, "; each value must be from 1 to ", max_extent));
    }
    if (stride[i] < 1 || stride[i] > max_extent) {
      place_.refuse(text("has stride ", stride, "; each value must be from 1 to ", max_extent));
    }
    if (padding[i] < 0 || padding[i] > size[i] / 2) {
      place_.refuse(
          text("has padding ", padding, "; it must be from 0 to half of kernel_size ", size));
    }
    if (padding_end[i] < 0 || padding_end[i] > size[i] / 2) {
      place_.refuse(text("has padding_end ", padding_end,
                         "; it must be from 0 to half of kernel_size ", size));
    }
    WindowAxis& axis = window[axes_[axes_.size() - 3 + i]];
    const std::int64_t padded = axis.extent + padding[i] + padding_end[i];
    const std::int64_t slack = padded - size[i] + (step_.pool.ceil_mode ? stride[i] - 1 : 0);
    if (axis.extent == 0 || slack < 0) {
      place_.refuse(text("has kernel_size ", size, ", which does not fit the value of shape ",
                         shape(), " with padding ", padding));
    }
    // The last window must start before the data ends.
    const std::int64_t last = std::min(slack, axis.extent + padding[i] - 1) / stride[i];
    axis.outputs = static_cast<int>(last + 1);
    const bool counts_padding = step_.pool.count_include_pad;
    const std::int64_t begin = counts_padding ? -padding[i] : 0;
    const std::int64_t end = axis.extent + (counts_padding ? padding_end[i] : 0);
    if (step_.kind == StepKind::avg_pool3d &&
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

/// As in PyTorch, these norms take the first axis for samples and the second for channels.
StepRule::Norm StepRule::channel_norm(bool is_batched) const {
  const StepKind kind = step_.kind;
  std::vector<int> axes = axes_;
  if (!is_batched) axes.insert(axes.begin(), n_axis);
  if (axes.size() < (kind == StepKind::instance_norm ? 3U : 2U)) {
    place_.refuse(text("needs axes for samples, channels",
                       kind == StepKind::instance_norm ? " and voxels" : "",
                       "; the value has shape ", shape()));
  }
  const int channel_axis = axes[1];
  Span span = span_over({axes.begin() + 2, axes.end()});
  span.over[axes[0]] = kind == StepKind::batch_norm;
  if (kind == StepKind::group_norm) {
    const int channels = extents_[channel_axis];
    if (step_.groups < 1 || channels % step_.groups != 0) {
      place_.refuse(
          text("has num_groups ", step_.groups, "; it must divide the ", channels, " channels"));
    }
    span.group_axis = channel_axis;
    span.group_size = static_cast<int>(channels / step_.groups);
  }
  return {span, {channel_axis}};
}

StepRule::Norm StepRule::norm(bool is_batched) const {
  Norm norm = step_.kind == StepKind::layer_norm ? Norm{span_over(named_axes()), named_axes()}
                                                 : channel_norm(is_batched);
  if (!std::isfinite(step_.norm.eps) || step_.norm.eps < 0) {
    place_.refuse(text("has eps ", step_.norm.eps, "; it must be finite and not negative"));
  }
  Shape expected;
  for (const int axis : norm.parameter_axes) expected.push_back(extents_[axis]);
  const auto check = [&](const Tensor& tensor, const std::string& name, bool is_required) {
    if (!tensor && is_required) place_.refuse("has no " + name);
    if (tensor && tensor.shape() != expected)
      place_.refuse(text("has a ", name, " of shape ", tensor.shape(), "; it must be ", expected));
  };
  check(step_.running_mean, "running_mean", step_.kind == StepKind::stored_batch_norm);
  check(step_.running_var, "running_var", step_.kind == StepKind::stored_batch_norm);
  check(step_.norm.weight, "weight", false);
  check(step_.norm.bias, "bias", false);
  return norm;
}

Shape StepRule::result_shape() const {
  check_settings();
  Shape result = shape();
  const auto widen_to = [&](const Shape& operand) {
    const std::vector<int> axes = broadcast_axes(operand);
    for (std::size_t i = 0; i < axes.size(); ++i) {
      if (result[axes[i]] == 1) result[axes[i]] = operand[i];
    }
    check_shape(place_.list, ElementType::float32, result);
  };
  if (const auto* constant = std::get_if<Tensor>(&step_.by.value())) widen_to(constant->shape());
  if (const auto* input = std::get_if<Input>(&step_.by.value())) widen_to(input->spec.shape);
  if (is_pool(step_)) {
    std::ranges::transform(pool_window(), &result[0], &WindowAxis::outputs);
  } else if (is_norm(step_)) {
    static_cast<void>(norm(true));
  } else if (!is_elementwise(step_)) {
    for (const int axis : named_axes()) {
      if (is_reduction(step_)) result[axis] = 1;
    }
  }
  return result;
}

}  // namespace voxfuse::detail
