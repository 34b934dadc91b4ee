#include "computation.hpp"

#include <algorithm>
#include <array>
#include <voxfuse/network.hpp>
#include <voxfuse/plan.hpp>

#include "common/memory.hpp"
#include "measure.hpp"
#include "onnx/translate.hpp"

namespace voxfuse::cli {
namespace {

using Space = Kokkos::DefaultExecutionSpace;

Placement place_port(const Shape& shape, Layout layout) {
  constexpr std::array axes{"", "n", "nc", "ncw", "nchw", "ncdhw"};
  return shape.size() < axes.size() ? place(shape, axes[shape.size()], layout)
                                    : place_row_major(shape);
}

/// On the host, keeps the workspace within the memory that is left, so that the planner recomputes
/// or refuses where the system would kill the process.
Plan<> make_plan(const io::Case& layer, const TensorSpec& input, PlanOptions options) {
  if (device_is_cpu()) {
    options.workspace_limit = static_cast<std::size_t>(std::clamp(free_host_memory(), 0.0, 0x1p62));
  }
  try {
    return {Space(), layer.head, layer.convolution, layer.tail, input, options};
  } catch (const OutOfMemory& error) {
    if (error.argument() != "workspace") throw;
    throw OutOfMemory("memory",
                      std::string("too little is left beside the tensors; ") + error.what());
  }
}

}  // namespace

struct Computation::State {
  ElementType type;
  std::string model{};
  std::unique_ptr<Plan<>> plan{};  ///< or else
  std::unique_ptr<Network<>> network{};
  double planning_milliseconds = 0;
  std::map<std::string, Placement> input_places{};
  std::map<std::string, Placement> output_places{};
  std::vector<Graph::Port> ports{};  ///< of the outputs
  double tensor_bytes = 0;
  Arrays inputs{};
  Arrays outputs{};
  std::vector<NamedInput> named_inputs{};
  std::vector<NamedOutput> named_outputs{};

  TensorSpec declare(std::map<std::string, Placement>& places, const std::string& name,
                     const Placement& placement) {
    places[name] = placement;
    tensor_bytes += bytes_of(placement.shape, size_of(type));
    return {type, placement.shape, placement.strides};
  }

  template <class Ask>
  [[nodiscard]] auto ask(const Ask& question) const {
    return plan ? question(*plan) : question(*network);
  }

  /// The host has only promised a network's workspace. A plan's is limited to what is left.
  void check_room(double other_bytes, const std::string& what) const {
    if (!network || !device_is_cpu()) return;
    const double bytes = other_bytes + static_cast<double>(network->workspace_bytes());
    if (bytes > free_host_memory()) throw OutOfMemory(model, what + describe_shortage(bytes));
  }
};

Computation::Computation(const CaseSpec& spec, const Arrays& arrays, const PlanSettings& settings)
    : state_(std::make_shared<State>(State{arrays.at("input").type()})) {
  State& state = *state_;
  std::map<std::string, Tensor> tensors;
  for (const auto& [name, array] : arrays) tensors.emplace(name, array.tensor());
  const io::Case layer = make_case(spec, tensors);
  PlanOptions options{.math = settings.math,
                      .engine = settings.engine,
                      .intermediate = settings.intermediate,
                      .without_engines = settings.without_engines};
  // The plan is to know the output's layout, and only a plan can tell the output's shape.
  const Shape& input = arrays.at("input").shape();
  const Shape shape = make_plan(layer, like(tensors.at("input")), options).output_shape();
  const TensorSpec x =
      state.declare(state.input_places, "input", place(input, input_axes(input), settings.layout));
  options.output = state.declare(state.output_places, "output",
                                 place(shape, output_axes(spec, input), settings.layout));
  state.ports = {{"output", *options.output}};
  bind({{"input", arrays.at("input")}});
  if (settings.tune) options.tuning = Tuning::measure;
  state.planning_milliseconds =
      milliseconds_of([&] { state.plan = std::make_unique<Plan<>>(make_plan(layer, x, options)); });
}

Computation::Computation(const Model& model, const Shapes& inputs, ElementType type,
                         const PlanSettings& settings)
    : state_(std::make_shared<State>(State{type, model.file})) {
  State& state = *state_;
  state.planning_milliseconds = milliseconds_of([&] {
    std::map<std::string, TensorSpec> specs;
    for (const auto& [name, shape] : inputs)
      specs[name] = state.declare(state.input_places, name, place_port(shape, settings.layout));
    const Graph graph = onnx::translate(model, specs);
    NetworkOptions options{.math = settings.math,
                           .tuning = settings.tune ? Tuning::measure : Tuning::estimate,
                           .without_engines = settings.without_engines};
    state.ports = graph.outputs();
    for (const Graph::Port& port : state.ports) {
      options.outputs[port.name] = state.declare(state.output_places, port.name,
                                                 place_port(port.spec.shape, settings.layout));
    }
    try {
      state.network = std::make_unique<Network<>>(Space(), graph, options);
    } catch (const OutOfMemory& error) {
      throw OutOfMemory(model.file, error.what());
    }
  });
}

void Computation::check_room() const {
  state_->check_room(state_->tensor_bytes, "with all its tensors, ");
}

void Computation::bind(Arrays inputs) {
  State& state = *state_;
  state.inputs = std::move(inputs);
  for (auto& [name, array] : state.inputs) {
    array = convert(array, state.type, state.input_places.at(name));
    state.named_inputs.emplace_back(name, array.tensor());
  }
  for (const auto& [name, placement] : state.output_places) {
    const DeviceArray array(name, state.type, placement);
    fill_with_nan(array);
    state.outputs.emplace(name, array);
    state.named_outputs.emplace_back(name, array.tensor());
  }
  state.check_room(0, "beside its inputs and outputs, ");
}

void Computation::start() {
  const State& state = *state_;
  if (state.network) return state.network->execute(state.named_inputs, state.named_outputs);
  state.plan->execute(state.inputs.at("input").tensor(), output().tensor());
}

double Computation::run() {
  return milliseconds_of([&] { start(); });
}

std::vector<PassTime> Computation::profile(int runs) {
  std::vector<PassTime> passes;
  std::vector<std::vector<double>> times;
  for (int run = 0; run < runs; ++run) {
    passes = state_->network->profile(state_->named_inputs, state_->named_outputs);
    times.resize(passes.size());
    for (std::size_t i = 0; i < passes.size(); ++i) {
      times[i].push_back(passes[i].seconds);
      passes[i].seconds = median_of(times[i]);
    }
  }
  return passes;
}

double Computation::replacing_milliseconds(const Arrays& weights, int runs) {
  std::vector<NamedInput> named;
  for (const auto& [name, array] : weights) named.emplace_back(name, array.tensor());
  std::vector<double> times(static_cast<std::size_t>(runs));
  for (double& time : times) time = milliseconds_of([&] { state_->network->set_weights(named); });
  return median_of(times);
}

const std::vector<Graph::Port>& Computation::outputs() const { return state_->ports; }

const DeviceArray& Computation::output(const std::string& name) const {
  return state_->outputs.at(name);
}

std::string Computation::engine() const { return state_->plan ? state_->plan->engine() : ""; }

std::string Computation::describe() const {
  return state_->ask([](const auto& it) { return it.describe(); });
}

double Computation::flops() const {
  return state_->ask([](const auto& it) { return it.flops(); });
}

double Computation::teraflops(double milliseconds) const {
  return milliseconds > 0 ? flops() / milliseconds * 1e-9 : 0;
}

double Computation::planning_milliseconds() const { return state_->planning_milliseconds; }

std::size_t Computation::workspace_bytes() const {
  return state_->ask([](const auto& it) { return it.workspace_bytes(); });
}

std::size_t Computation::constant_bytes() const {
  return state_->ask([](const auto& it) { return it.constant_bytes(); });
}

std::size_t Computation::tensor_bytes() const {
  return static_cast<std::size_t>(std::min(state_->tensor_bytes, 0x1p63));
}

DeviceArray compute_reference(const CaseSpec& spec, Arrays arrays) {
  arrays.at("input") = convert(arrays.at("input"), ElementType::float64);
  Computation computation(spec, arrays, {.engine = "portable"});
  computation.run();
  return computation.output();
}

}  // namespace voxfuse::cli
