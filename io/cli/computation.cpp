#include "computation.hpp"

#include <voxfuse/plan.hpp>

#include "cases/make_case.hpp"

namespace voxfuse::cli {
namespace {

using Space = Kokkos::DefaultExecutionSpace;

/// The Tensor does not keep the array alive.
Tensor as_tensor(const DeviceArray& array) {
  const Tensor flat = with_type(array.precision(), [&]<class T>(T) {
    return Tensor(Kokkos::View<T*, Space::memory_space>(static_cast<T*>(array.data()),
                                                        array.shape().elements()));
  });
  return flat.reshaped(array.shape());
}

Plan<Space> make_plan(const io::detail::CaseSpec& spec, const Arrays& arrays,
                      const PlanSettings& settings) {
  std::map<std::string, Tensor> tensors;
  for (const auto& [name, array] : arrays) tensors.emplace(name, as_tensor(array));
  const io::Case layer = io::detail::make_case(spec, tensors);
  const std::map<std::string, Intermediate> intermediates{{"cheapest", Intermediate::cheapest},
                                                          {"store", Intermediate::store},
                                                          {"recompute", Intermediate::recompute}};
  PlanOptions options;
  options.math = settings.math;
  options.engine = settings.engine;
  options.intermediate = intermediates.at(settings.intermediate);
  return {Space(), layer.head, layer.convolution, layer.tail, like(tensors.at("input")), options};
}

}  // namespace

struct Computation::State {
  State(const io::detail::CaseSpec& spec, const Arrays& arrays, const PlanSettings& settings)
      : plan(make_plan(spec, arrays, settings)),
        input(arrays.at("input")),
        output("output", input.precision(), plan.output_shape()) {}

  Plan<Space> plan;
  DeviceArray input;
  DeviceArray output;
};

Computation::Computation(const io::detail::CaseSpec& spec, const Arrays& arrays,
                         const PlanSettings& settings)
    : state_(std::make_shared<State>(spec, arrays, settings)) {
  fill_with_nan(state_->output);
}

void Computation::start() {
  state_->plan.execute(as_tensor(state_->input), as_tensor(state_->output));
}

double Computation::run() {
  return milliseconds_of([&] { start(); });
}

const DeviceArray& Computation::output() const { return state_->output; }

std::string Computation::engine() const { return state_->plan.engine(); }

std::string Computation::describe() const { return state_->plan.describe(); }

std::size_t Computation::workspace_bytes() const { return state_->plan.workspace_bytes(); }

std::size_t Computation::own_bytes() const {
  return state_->output.bytes() + state_->plan.workspace_bytes() + state_->plan.constant_bytes();
}

double Computation::teraflops(double milliseconds) const {
  return milliseconds > 0 ? state_->plan.flops() / milliseconds * 1e-9 : 0;
}

DeviceArray compute_reference(const io::detail::CaseSpec& spec, Arrays arrays) {
  arrays.at("input") = to_float64(arrays.at("input"));
  Computation computation(spec, arrays, {.engine = "portable"});
  computation.run();
  return computation.output();
}

}  // namespace voxfuse::cli
