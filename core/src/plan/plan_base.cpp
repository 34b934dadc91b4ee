#include <utility>
#include <voxfuse/detail/plan_base.hpp>
#include <voxfuse/error.hpp>
#include <voxfuse/limits.hpp>

#include "common/text.hpp"
#include "graph/step.hpp"
#include "kernel/team.hpp"
#include "plan/executor.hpp"

namespace voxfuse::detail {

std::vector<std::string> engine_names(const Device& device) {
  std::vector<std::string> names;
  for (const EngineEntry& entry : device.engines()) names.push_back(entry.name);
  return names;
}

bool kokkos_is_running() noexcept { return Kokkos::is_initialized(); }

bool is_cpu(const Device& device) { return device.is_cpu(); }

double measure_tensor_flops(const Device& device) { return device.measure_tensor_flops(); }

PlanBase::PlanBase(std::shared_ptr<const Device> device, const Tail& head,
                   const Convolution* convolution, const Tail& tail, const TensorSpec& input,
                   const PlanOptions& options) {
  check_length("head", head);
  check_length("tail", tail);
  const Recipe recipe{head, convolution, tail};
  try {
    Schedule schedule = make_schedule(device, recipe, input, options);
    executor_.emplace(std::move(device), std::move(schedule), recipe, options);
  } catch (const TooManyTeams& excess) {
    const auto bytes = dense_bytes(input.shape, input.type);
    throw Error("input", text("has shape ", input.shape, " and ", bytes, " bytes; a pass needs ",
                              excess.teams, " teams, and at most ", max_teams, " can be launched"));
  }
}

const Shape& PlanBase::output_shape() const { return executor_->schedule().output_shape; }

std::size_t PlanBase::workspace_bytes() const { return executor_->schedule().workspace_bytes; }

std::size_t PlanBase::constant_bytes() const { return executor_->constants().bytes(); }

std::string PlanBase::engine() const { return executor_->schedule().chosen.name; }

double PlanBase::flops() const {
  const auto& geometry = executor_->schedule().geometry;
  return geometry ? geometry->flops() : 0;
}

std::string PlanBase::describe() const { return executor_->describe(); }

void PlanBase::set_weights(const Tensor& weight, const Tensor& bias) {
  executor_->constants().set_weights(weight, bias);
}

void PlanBase::set_operands(const Tail& tail, const Tail& head) {
  executor_->constants().set_operands(head, tail);
}

void PlanBase::set_workspace(const Workspace& workspace) { executor_->set_workspace(workspace); }

void PlanBase::end_with(FunctorPass pass) { executor_->end_with(std::move(pass)); }

void PlanBase::enqueue(const Borrowed& input, const Borrowed& output,
                       std::span<const NamedInput> operands) const {
  executor_->enqueue({input, output, operands});
}

}  // namespace voxfuse::detail
