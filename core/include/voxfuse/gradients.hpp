// Reverse mode, as a rewrite of a graph. The results run like any other graph:
//
//   const Network adjoint(exec, gradients(graph, {.of = {"u", "first.weight"}}));
//   adjoint.execute({{"u", u}, {"rate.grad", d_rate}},
//                   {{"u.grad", d_u}, {"first.weight.grad", d_weight}});
#pragma once

#include <map>
#include <string>
#include <vector>
#include <voxfuse/graph.hpp>

namespace voxfuse {

struct GradientOptions {
  /// Inputs and named weights. Each gives an output whose name ends in ".grad".
  std::vector<std::string> of{};
  /// The outputs whose gradients are given, with the layouts of those. Each becomes an input whose
  /// name ends in ".grad". By default they are all but indices, laid out like the first input.
  std::map<std::string, TensorSpec> from{};
  /// Outputs of the graph to give too, such as a loss.
  std::vector<std::string> keeps{};
  /// For `split_gradients`. A GPU is mostly faster so, and a CPU with row-major values.
  bool saves_channels_last = false;
  /// Norms' statistics are saved too. They, and the gradients of float32 weights, stay float32
  /// among tensors of two bytes. Such a graph can be neither streamed nor split among ranks.
  bool mixes_types = false;
};

/// It takes the graph's inputs too, and computes as much of the graph as the gradients need.
/// Throws if a gradient reaches a node that has no rule.
[[nodiscard]] Graph gradients(const Graph& graph, const GradientOptions& options);

/// For a caller who needs the outputs to find their gradients.
struct ForwardAndBackward {
  /// With the kept outputs, and then the saved values.
  Graph forward;
  /// As from `gradients`, without the kept outputs. It takes the saved values.
  Graph backward;
  /// They must have just these types and strides.
  std::vector<Graph::Port> saved;
};

[[nodiscard]] ForwardAndBackward split_gradients(const Graph& graph,
                                                 const GradientOptions& options);

}  // namespace voxfuse
