#include "inference.hpp"

#include <array>
#include <voxfuse/network.hpp>

#include "common/memory.hpp"
#include "measure.hpp"
#include "onnx/translate.hpp"
#include "tensors.hpp"

namespace voxfuse::cli {
namespace {

using Space = Kokkos::DefaultExecutionSpace;

Placement placed(const Shape& shape, Layout layout) {
  constexpr std::array axes{"", "n", "nc", "ncw", "nchw", "ncdhw"};
  return shape.size() < axes.size() ? place(shape, axes[shape.size()], layout)
                                    : place_row_major(shape);
}

}  // namespace

bool takes_shapes(const Model& model, const Shapes& inputs, Precision precision) {
  try {
    std::map<std::string, TensorSpec> specs;
    for (const auto& [name, shape] : io::detail::onnx::input_shapes(model, inputs)) {
      specs[name] = row_major(element_type(precision), shape);
    }
    return !io::detail::onnx::translate(model, specs).outputs().empty();
  } catch (const Error&) {
    return false;
  }
}

struct Inference::State {
  std::string file;
  Precision precision;
  Layout layout;
  std::unique_ptr<Network<Space>> network{};
  std::vector<NetworkOutput> outputs{};
  std::size_t tensor_bytes = 0;
  Arrays inputs{};
  Arrays results{};
  std::vector<NamedInput> named_inputs{};
  std::vector<NamedOutput> named_outputs{};
};

Inference::Inference(const Model& model, const Shapes& inputs, Precision precision,
                     const PlanSettings& settings)
    : state_(std::make_shared<State>(State{model.file, precision, settings.layout})) {
  const auto add_tensor = [&](const Shape& shape) {
    state_->tensor_bytes += static_cast<std::size_t>(shape.elements()) * size_of(precision);
    return TensorSpec{element_type(precision), shape, placed(shape, settings.layout).strides};
  };
  std::map<std::string, TensorSpec> specs;
  for (const auto& [name, shape] : inputs) specs[name] = add_tensor(shape);
  const Graph graph = io::detail::onnx::translate(model, specs);

  NetworkOptions options;
  options.math = settings.math;
  options.without_engines = settings.without_engines;
  if (settings.tune) options.tuning = Tuning::measure;
  for (const Graph::Port& port : graph.outputs()) {
    state_->outputs.push_back({port.name, port.spec.shape, port.holds_indices});
    options.outputs[port.name] = add_tensor(port.spec.shape);
  }
  try {
    state_->network = std::make_unique<Network<Space>>(Space(), graph, options);
  } catch (const OutOfMemory& error) {
    throw OutOfMemory(model.file, error.what());
  }
}

void Inference::bind(Arrays inputs) {
  State& state = *state_;
  state.inputs = std::move(inputs);
  for (auto& [name, array] : state.inputs) {
    array = convert(array, state.precision, placed(array.shape(), state.layout));
    state.named_inputs.emplace_back(name, as_tensor(array));
  }
  for (const NetworkOutput& output : state.outputs) {
    const DeviceArray array(output.name, state.precision, placed(output.shape, state.layout));
    fill_with_nan(array);
    state.results.emplace(output.name, array);
    state.named_outputs.emplace_back(output.name, as_tensor(array));
  }
  // The host has only promised the workspace so far.
  if (const auto bytes = static_cast<double>(workspace_bytes());
      device_is_cpu() && bytes > io::detail::free_host_memory()) {
    throw OutOfMemory(state.file,
                      "beside its inputs and outputs, " + io::detail::describe_shortage(bytes));
  }
}

void Inference::start() { state_->network->execute(state_->named_inputs, state_->named_outputs); }

std::vector<TimedPass> Inference::profile(int runs) {
  std::vector<TimedPass> passes;
  std::vector<std::vector<double>> times;
  for (int run = 0; run < runs; ++run) {
    const std::vector<PassTime> once =
        state_->network->profile(state_->named_inputs, state_->named_outputs);
    passes.resize(once.size());
    times.resize(once.size());
    for (std::size_t i = 0; i < once.size(); ++i) {
      times[i].push_back(1e3 * once[i].seconds);
      passes[i] = {once[i].node, once[i].pass, median_of(times[i])};
    }
  }
  return passes;
}

const std::vector<NetworkOutput>& Inference::outputs() const { return state_->outputs; }

const DeviceArray& Inference::result(const std::string& output) const {
  return state_->results.at(output);
}

std::string Inference::describe() const { return state_->network->describe(); }

double Inference::flops() const { return state_->network->flops(); }

std::size_t Inference::workspace_bytes() const { return state_->network->workspace_bytes(); }

std::size_t Inference::constant_bytes() const { return state_->network->constant_bytes(); }

std::size_t Inference::tensor_bytes() const { return state_->tensor_bytes; }

}  // namespace voxfuse::cli
