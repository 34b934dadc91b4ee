#include "core/harness/networked.hpp"

#include <algorithm>
#include <deque>
#include <initializer_list>

#include "core/harness/event_recorder.hpp"
#include "core/harness/translator.hpp"

namespace voxfuse::test {
namespace {

/// The names are in the order of the enum.
template <class Enum>
Enum enum_named(const std::string& name, std::initializer_list<std::string_view> names) {
  return static_cast<Enum>(std::find(names.begin(), names.end(), name) - names.begin());
}

Graph::Value add_move(Graph& graph, const Move& move, const std::vector<Graph::Value>& sources) {
  const Graph::Value& x = sources.front();
  if (move.op == "concat") return graph.concat(sources, move.axis);
  if (move.op == "slice") return graph.slice(x, move.axis, move.start, move.count, move.step);
  if (move.op == "reshape") return graph.reshape(x, to_shape(move.shape));
  if (move.op == "transpose") return graph.transpose(x, move.order);
  if (move.op == "argmax") return graph.argmax(x, move.axis, {move.keepdim, move.last});
  if (move.op == "pad") {
    return graph.pad(
        x, {to_shape(move.before), to_shape(move.after), to_padding_mode(move.mode), move.value});
  }
  return graph.resize(
      x, {to_shape(move.shape), move.scales,
          enum_named<Resize::Mode>(move.mode, {"nearest", "linear"}),
          enum_named<Resize::Coordinates>(
              move.coordinates, {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",
                                 "align_corners", "asymmetric", "tf_half_pixel_for_nn"}),
          enum_named<Resize::Rounding>(
              move.rounding, {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})});
}

/// The model's graph, with the Views that it needs.
class StagedModel {
 public:
  StagedModel(const Model& model, const Setup& setup, bool on_host)
      : setup_(setup), precision_(model.precision()), on_host_(on_host) {
    for (const Model::Node& node : model.nodes()) {
      values_.push_back(add(node));
      if (node.kind != Model::Kind::input)
        graph.set_name(values_.back(), "node" + std::to_string(values_.size() - 1));
    }
    for (const int value : model.outputs()) {
      graph.output("out" + std::to_string(outputs.size()), values_[value]);
      outputs.emplace_back(filled(model.shape(value), unwritten), setup.output, precision_,
                           on_host);
    }
  }

  void overwrite_constants() const {
    for (const Translator& translator : translators_) translator.overwrite_constants();
    for (const Staged& constant : constants_) constant.overwrite_with_nan();
  }

  Graph graph;
  std::vector<Staged> inputs;
  std::vector<Staged> outputs;

 private:
  Tensor constant(const Array& array) {
    return constants_.emplace_back(array, setup_.operands, precision_, on_host_).tensor();
  }

  Graph::Value add(const Model::Node& node) {
    std::vector<Graph::Value> sources;
    sources.reserve(node.sources.size());
    for (const int source : node.sources) sources.push_back(values_[source]);
    if (node.kind == Model::Kind::input) {
      inputs.emplace_back(node.value, setup_.input, precision_, on_host_);
      return graph.input("in" + std::to_string(inputs.size()), inputs.back().tensor().spec());
    }
    if (node.kind == Model::Kind::constant) return graph.constant(constant(node.value));
    if (node.kind == Model::Kind::move) return add_move(graph, node.move, sources);
    if (node.kind == Model::Kind::linear) {
      return graph.linear(sources[0], constant(node.tensors.at("weight")),
                          constant(node.tensors.at("bias")));
    }
    Translator& translator = translators_.emplace_back(node.layer, node.tensors, setup_, on_host_);
    translator.bind("other", sources.back());
    const Tail tail = translator.tail(node.layer.tail);
    return node.layer.op == Operator::none
               ? graph.apply(sources[0], tail)
               : graph.convolve(sources[0], translator.convolution(), tail);
  }

  const Setup& setup_;
  Precision precision_;
  bool on_host_;
  std::vector<Graph::Value> values_;
  std::deque<Translator> translators_;
  std::vector<Staged> constants_;
};

template <class Named>
std::vector<Named> named(const std::vector<Graph::Port>& ports,
                         const std::vector<Staged>& tensors) {
  std::vector<Named> result;
  for (std::size_t port = ports.size(); port-- > 0;)
    result.emplace_back(ports[port].name, tensors[port].tensor());
  return result;
}

template <class Space>
NetworkRun run_on(const StagedModel& staged, const NetworkSetup& setup) {
  using Bytes = Kokkos::View<unsigned char*, typename Space::memory_space>;
  NetworkOptions options{.math = setup.common.math,
                         .channels_last = setup.channels_last,
                         .tuning = setup.common.measures ? Tuning::measure : Tuning::estimate,
                         .without_engines = setup.common.without_engines};
  for (std::size_t port = 0; setup.common.output_planned && port < staged.outputs.size(); ++port) {
    options.outputs[staged.graph.outputs()[port].name] = staged.outputs[port].tensor().spec();
  }
  constexpr std::size_t guard_bytes = 4096;
  Bytes lent;
  if (setup.lends_workspace) {
    const std::size_t bytes = Network(Space(), staged.graph, options).workspace_bytes();
    lent = Bytes("lent", bytes + guard_bytes);
    Kokkos::deep_copy(lent, Staged::nan_byte);
    options.workspace = Workspace(Kokkos::subview(lent, Kokkos::make_pair(std::size_t{0}, bytes)));
  }
  NetworkRun run;
  const Network network = [&] {
    const EventRecorder recorder(run.planning_events);
    return Network(Space(), staged.graph, options);
  }();
  staged.overwrite_constants();
  const auto inputs = named<NamedInput>(network.inputs(), staged.inputs);
  const auto outputs = named<NamedOutput>(network.outputs(), staged.outputs);
  {
    const EventRecorder recorder(run.events);
    network.execute(inputs, outputs);
  }
  Space().fence();
  for (const Staged& output : staged.outputs) run.outputs.push_back(output.read());
  for (const PassTime& time : network.profile(inputs, outputs)) {
    if (time.seconds >= 0) run.profiled.push_back(time.node + ": " + time.pass);
  }
  for (std::size_t port = 0; port < outputs.size(); ++port) {
    const std::vector<double> again = staged.outputs[port].read().values;
    run.repeats_exactly = run.repeats_exactly &&
                          std::ranges::equal(std::as_bytes(std::span(again)),
                                             std::as_bytes(std::span(run.outputs[port].values)));
    run.stray_writes += staged.outputs[port].changes(false);
  }
  for (const Staged& input : staged.inputs) run.stray_writes += input.changes(true);
  run.workspace_bytes = network.workspace_bytes();
  run.description = network.describe();
  const auto guard = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), lent);
  for (std::size_t byte = run.workspace_bytes; byte < guard.size(); ++byte) {
    run.stray_writes += guard(byte) == Staged::nan_byte ? 0 : 1;
  }
  return run;
}

}  // namespace

NetworkRun run_model(const Model& model, const NetworkSetup& setup, bool on_host) {
  const StagedModel staged(model, setup.common, on_host);
  if (on_host) return run_on<Kokkos::DefaultHostExecutionSpace>(staged, setup);
  return run_on<Kokkos::DefaultExecutionSpace>(staged, setup);
}

}  // namespace voxfuse::test
