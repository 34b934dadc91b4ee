// Runs a model's graph and its gradients on arrays by name.
#pragma once

#include <cmath>
#include <random>

#include "core/harness/event_recorder.hpp"
#include "core/harness/staged_model.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {

inline Extents extents_in(const Shape& shape) { return {shape.begin(), shape.end()}; }

/// Every type holds them.
inline Array coarse_noise(const Extents& shape, std::uint64_t seed) {
  std::mt19937_64 bits(seed);
  Array array = filled(shape, 0);
  for (double& value : array.values) value = (static_cast<double>(bits() % 128) - 63.5) / 64;
  return array;
}

inline Network<> network_of(const Graph& graph, const NetworkOptions& settings = {}) {
  return {Kokkos::DefaultExecutionSpace(), graph, settings};
}

/// The model in another precision, with all its inputs and weights by name.
class Differentiated {
 public:
  Differentiated(const Model& model, Precision precision, Layout layout = Layout::right,
                 std::optional<Precision> of_weights = {})
      : setup_{.input = layout, .constant_precision = of_weights.value_or(precision)},
        precision_(precision),
        staged_(model, setup_, false, precision),
        values(staged_.weights) {
    for (std::size_t nth = 0; const Graph::Port& port : graph().inputs())
      values[port.name] = staged_.inputs[nth++].read();
    for (const auto& entry : values) options.of.push_back(entry.first);
    for (const auto& [name, spec, holds_indices] : graph().outputs()) {
      options.from[name] = to_spec(extents_in(spec.shape), layout, precision);
      values[name + ".grad"] = coarse_noise(extents_in(spec.shape), values.size());
    }
  }

  [[nodiscard]] const Graph& graph() const { return staged_.graph; }

  /// Twice, to see that it gives the same bits, and allocates nothing.
  [[nodiscard]] Tensors run(const Network<>& network, const Tensors& given) const {
    std::deque<Staged> held;
    std::vector<NamedInput> inputs;
    std::vector<NamedOutput> outputs;
    for (const Graph::Port& port : network.outputs()) {
      const Array blank = filled(extents_in(port.spec.shape), unwritten);
      outputs.emplace_back(port.name, stage(held, blank, port));
    }
    for (const Graph::Port& port : network.inputs()) {
      inputs.emplace_back(port.name, stage(held, given.at(port.name), port));
    }
    Tensors results;
    for (const bool is_second : {false, true}) {
      Events events;
      {
        const EventRecorder recorder(events);
        network.execute(inputs, outputs);
      }
      CHECK(events.allocations.empty());
      for (std::size_t nth = 0; nth < outputs.size(); ++nth) {
        const Array now = held[nth].read();
        Array& kept = results[network.outputs()[nth].name];
        if (is_second)
          CHECK(std::memcmp(kept.values.data(), now.values.data(),
                            now.values.size() * sizeof(double)) == 0);
        kept = now;
        CHECK(held[nth].changes(false) == 0);
      }
    }
    return results;
  }

  [[nodiscard]] Tensors gradients(const NetworkOptions& settings = {}) const {
    return run(network_of(voxfuse::gradients(graph(), options), settings), values);
  }

  void set_weights(Network<>& network, const Tensors& given) const {
    std::deque<Staged> held;
    std::vector<NamedInput> weights;
    for (const Graph::Port& port : network.weights())
      weights.emplace_back(
          port.name,
          held.emplace_back(given.at(port.name), Layout::right, precision_, false).tensor());
    network.set_weights(weights);
  }

 private:
  [[nodiscard]] Layout layout_of(const Graph::Port& port) const {
    if (!port.name.starts_with("saved")) return setup_.input;
    const bool is_plain = port.spec.strides == row_major(port.spec.type, port.spec.shape).strides;
    return is_plain ? Layout::right : Layout::channels_last;
  }

  const Tensor& stage(std::deque<Staged>& held, const Array& array, const Graph::Port& port) const {
    const Precision own = port.spec.type == ElementType::float32 ? Precision::float32 : precision_;
    return held.emplace_back(array, layout_of(port), own, false).tensor();
  }

  Setup setup_;
  Precision precision_;
  StagedModel staged_;

 public:
  Tensors values;  ///< of the inputs, the weights and the outputs' gradients
  GradientOptions options;
};

/// For the values of `both`: an instance norm whose channels are the input's planes.
inline Graph norm_of_planes(const Differentiated& both) {
  Graph graph;
  const Graph::Value x = graph.input("in1", both.graph().inputs()[0].spec);
  graph.output("out0", graph.apply(graph.transpose(x, {0, 2, 1, 3, 4}), Tail{}.instance_norm()));
  return graph;
}

/// Relative to all gradients together, as some are zero but for rounding.
inline void check_gradients(const Tensors& got, const Tensors& expected, double bound) {
  REQUIRE(got.size() == expected.size());
  double size = 0;
  for (const auto& entry : expected) {
    for (const double value : entry.second.values) size = std::hypot(size, value);
  }
  for (const auto& [name, wanted] : expected) {
    INFO(name);
    double error = 0;
    for (std::size_t i = 0; i < wanted.values.size(); ++i)
      error = std::hypot(error, got.at(name).values.at(i) - wanted.values[i]);
    CHECK(error <= bound * size);
  }
}

}  // namespace voxfuse::test
