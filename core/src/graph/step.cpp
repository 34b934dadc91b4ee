#include "graph/step.hpp"

#include <algorithm>
#include <array>
#include <ios>
#include <voxfuse/error.hpp>

#include "common/text.hpp"
#include "tensor/lifting.hpp"

namespace voxfuse::detail {
namespace {

std::string tensor_signature(const Tensor& tensor) {
  return tensor ? to_string(tensor.shape()) : "none";
}

std::string operand_signature(const Operand::Value& value) {
  if (const auto* number = std::get_if<double>(&value)) return text(std::hexfloat, *number);
  if (const auto* tensor = std::get_if<Tensor>(&value)) return tensor_signature(*tensor);
  if (const auto* saved = std::get_if<Saved>(&value)) return "saved " + saved->name;
  const auto& input = std::get<Input>(value);
  return text("input ", input.name, to_string(input.spec.type), input.spec.shape,
              input.spec.strides);
}

}  // namespace

std::string name_of(const Step& step) {
  // In the order of StepKind.
  constexpr std::array names{
      "add",        "subtract",   "multiply",   "divide",        "activation",
      "leaky_relu", "prelu",      "elu",        "gate",          "clamp",
      "max_pool3d", "avg_pool3d", "sum",        "mean",          "max",
      "min",        "logsumexp",  "softmax",    "subtract_mean", "instance_norm",
      "group_norm", "layer_norm", "batch_norm", "batch_norm",    "save"};
  static_assert(names.size() == static_cast<std::size_t>(StepKind::save) + 1);
  return step.kind == StepKind::activation ? step.name : names[static_cast<std::size_t>(step.kind)];
}

std::string place_of(std::span<const Step> steps, std::size_t position) {
  const auto is_counted = [](const Step& step) { return step.kind != StepKind::save; };
  const std::span<const Step> so_far = steps.first(position + 1);
  return text("step ", std::count_if(so_far.begin(), so_far.end(), is_counted), " (",
              name_of(steps[position]), ')');
}

void check_length(const char* argument, const Tail& steps) {
  const auto check_count = [&](std::size_t count, const char* kind) {
    if (count > max_tail_steps) {
      throw Error(argument, text("has ", count, kind, "; the limit is ", max_tail_steps));
    }
  };
  const auto saves =
      static_cast<std::size_t>(std::ranges::count(steps_of(steps), StepKind::save, &Step::kind));
  check_count(steps.size() - saves, " steps");
  check_count(saves, " saved names");
}

std::vector<bool> spanned_axes(const Step& step, std::size_t rank) {
  const bool is_batch_norm = step.kind == StepKind::batch_norm;
  const bool spans_voxels =
      is_batch_norm || step.kind == StepKind::instance_norm || step.kind == StepKind::group_norm;
  std::vector<bool> spanned;
  for (const int axis : axes_of_rank(rank)) {
    spanned.push_back(std::ranges::count(step.over.list, static_cast<Axis>(axis)) > 0 ||
                      (spans_voxels && axis >= d_axis) || (is_batch_norm && axis == n_axis));
  }
  return spanned;
}

std::string signature_of(const Step& step) {
  std::string axes;
  for (const Axis axis : step.over.list) axes += std::to_string(static_cast<int>(axis));
  const auto bound = [](const std::optional<double>& value) {
    return value ? text(std::hexfloat, *value) : "open";
  };
  return text(std::hexfloat, static_cast<int>(step.kind), ' ', step.name, ' ',
              operand_signature(step.by.value()), ' ', step.slope, ' ', bound(step.min), ' ',
              bound(step.max), step.kernel_size, step.pool.stride.value_or(step.kernel_size),
              step.pool.padding, step.pool.padding_end.value_or(step.pool.padding),
              step.pool.ceil_mode, step.pool.count_include_pad, axes, ' ', step.keepdim, ' ',
              step.groups, ' ', step.norm.eps, tensor_signature(step.norm.weight),
              tensor_signature(step.norm.bias), tensor_signature(step.running_mean),
              tensor_signature(step.running_var));
}

}  // namespace voxfuse::detail
