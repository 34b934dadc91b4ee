#include <utility>
#include <voxfuse/tail.hpp>

#include "graph/step.hpp"

namespace voxfuse {

using detail::StepKind;

Tail::Tail() = default;
Tail::Tail(const Tail& other) = default;
Tail::Tail(Tail&& other) noexcept = default;
Tail& Tail::operator=(const Tail& other) = default;
Tail& Tail::operator=(Tail&& other) noexcept = default;
Tail::~Tail() = default;

Tail& Tail::append(detail::Step step) {
  steps_.push_back(std::move(step));
  return *this;
}

std::size_t Tail::size() const noexcept { return steps_.size(); }

Tail& Tail::add(Operand by) { return append({.kind = StepKind::add, .by = std::move(by)}); }

Tail& Tail::subtract(Operand by) {
  return append({.kind = StepKind::subtract, .by = std::move(by)});
}

Tail& Tail::multiply(Operand by) {
  return append({.kind = StepKind::multiply, .by = std::move(by)});
}

Tail& Tail::divide(Operand by) { return append({.kind = StepKind::divide, .by = std::move(by)}); }

Tail& Tail::activation(std::string_view name) {
  return append({.kind = StepKind::activation, .name = std::string(name)});
}

Tail& Tail::leaky_relu(double negative_slope) {
  return append({.kind = StepKind::leaky_relu, .slope = negative_slope});
}

Tail& Tail::prelu(Operand negative_slope) {
  return append({.kind = StepKind::prelu, .by = std::move(negative_slope)});
}

Tail& Tail::elu(double alpha) { return append({.kind = StepKind::elu, .slope = alpha}); }

Tail& Tail::clamp(std::optional<double> min, std::optional<double> max) {
  return append({.kind = StepKind::clamp, .min = min, .max = max});
}

Tail& Tail::max_pool3d(Triple kernel_size, const PoolOptions& options) {
  return append({.kind = StepKind::max_pool3d, .kernel_size = kernel_size, .pool = options});
}

Tail& Tail::avg_pool3d(Triple kernel_size, const PoolOptions& options) {
  return append({.kind = StepKind::avg_pool3d, .kernel_size = kernel_size, .pool = options});
}

Tail& Tail::sum(Axes over, bool keepdim) {
  return append({.kind = StepKind::sum, .over = std::move(over), .keepdim = keepdim});
}

Tail& Tail::mean(Axes over, bool keepdim) {
  return append({.kind = StepKind::mean, .over = std::move(over), .keepdim = keepdim});
}

Tail& Tail::max(Axes over, bool keepdim) {
  return append({.kind = StepKind::max, .over = std::move(over), .keepdim = keepdim});
}

Tail& Tail::min(Axes over, bool keepdim) {
  return append({.kind = StepKind::min, .over = std::move(over), .keepdim = keepdim});
}

Tail& Tail::logsumexp(Axes over, bool keepdim) {
  return append({.kind = StepKind::logsumexp, .over = std::move(over), .keepdim = keepdim});
}

Tail& Tail::softmax(Axes over) {
  return append({.kind = StepKind::softmax, .over = std::move(over)});
}

Tail& Tail::subtract_mean(Axes over) {
  return append({.kind = StepKind::subtract_mean, .over = std::move(over)});
}

Tail& Tail::instance_norm(const NormOptions& options) {
  return append({.kind = StepKind::instance_norm, .norm = options});
}

Tail& Tail::group_norm(std::int64_t num_groups, const NormOptions& options) {
  return append({.kind = StepKind::group_norm, .groups = num_groups, .norm = options});
}

Tail& Tail::layer_norm(Axes over, const NormOptions& options) {
  return append({.kind = StepKind::layer_norm, .over = std::move(over), .norm = options});
}

Tail& Tail::batch_norm(const NormOptions& options) {
  return append({.kind = StepKind::batch_norm, .norm = options});
}

Tail& Tail::batch_norm(Tensor running_mean, Tensor running_var, const NormOptions& options) {
  return append({.kind = StepKind::stored_batch_norm,
                 .norm = options,
                 .running_mean = std::move(running_mean),
                 .running_var = std::move(running_var)});
}

Tail& Tail::save(std::string name) {
  return append({.kind = StepKind::save, .name = std::move(name)});
}

}  // namespace voxfuse
