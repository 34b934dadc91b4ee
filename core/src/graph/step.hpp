// One step of a tail, as the caller gave it.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <voxfuse/tail.hpp>

namespace voxfuse::detail {

/// The elementwise kinds come first.
enum class StepKind {
  add,
  subtract,
  multiply,
  divide,
  activation,
  leaky_relu,
  prelu,
  elu,
  gate,  ///< only in gradients; see `Op::gate`
  clamp,
  max_pool3d,
  avg_pool3d,
  sum,
  mean,
  max,
  min,
  logsumexp,
  softmax,
  subtract_mean,
  instance_norm,
  group_norm,
  layer_norm,
  batch_norm,
  stored_batch_norm,
  save,
};

/// Each kind uses a few of the fields.
struct Step {
  StepKind kind;
  std::string name{};  ///< of an activation or a saved value
  Operand by = 0.0;
  double slope = 0;  ///< or the alpha of `elu`
  std::optional<double> min{};
  std::optional<double> max{};
  Triple kernel_size = 1;
  PoolOptions pool{};
  Axes over{};
  bool keepdim = false;
  std::int64_t groups = 1;
  NormOptions norm{};
  Tensor running_mean{};
  Tensor running_var{};
};

/// The name that users know the step by.
std::string name_of(const Step& step);

/// "step 3 (relu)". Saving a value does not count as a step.
std::string place_of(std::span<const Step> steps, std::size_t position);

inline bool is_elementwise(const Step& step) { return step.kind <= StepKind::clamp; }
inline bool is_pool(const Step& step) {
  return step.kind == StepKind::max_pool3d || step.kind == StepKind::avg_pool3d;
}
inline bool is_reduction(const Step& step) {
  return step.kind >= StepKind::sum && step.kind <= StepKind::logsumexp;
}
inline bool is_norm(const Step& step) {
  return step.kind >= StepKind::instance_norm && step.kind <= StepKind::stored_batch_norm;
}

/// For each axis of a step's source, whether a result depends on all elements along it.
std::vector<bool> spanned_axes(const Step& step, std::size_t rank);

/// Equal for two steps that differ in nothing but the values in their tensors.
std::string signature_of(const Step& step);

struct TailAccess {
  static void append(Tail& tail, Step step) { tail.append(std::move(step)); }
};

/// Throws if a head or a tail is too long.
void check_length(const char* argument, const Tail& steps);

}  // namespace voxfuse::detail
