// A case as a graph, which can run in blocks.
#pragma once

#include <map>
#include <string>
#include <voxfuse/graph.hpp>

#include "cases/case_spec.hpp"

namespace voxfuse::io::detail {

/// Whether every step that names this tensor could read it from an input of the graph.
[[nodiscard]] bool may_be_graph_input(const CaseSpec& spec, const std::string& name);

/// With the output "output".
void add_layer(Graph& graph, Graph::Value x, const Case& layer);

struct CaseGraph {
  Graph graph;  ///< with the input "input", any others, and the output "output"
  std::map<std::string, std::string> tensors;  ///< the name of each other input's tensor
};

/// `constants` is as for `make_case`, without the tensors that become inputs, whose shapes are in
/// `variables`.
[[nodiscard]] CaseGraph make_case_graph(const CaseSpec& spec, const TensorSpec& input,
                                        const std::map<std::string, Tensor>& constants,
                                        const std::map<std::string, Shape>& variables);

}  // namespace voxfuse::io::detail
