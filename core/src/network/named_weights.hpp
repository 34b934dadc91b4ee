// What a network keeps of its graph, to make it again with other values for its named weights.
#pragma once

#include <map>
#include <span>
#include <string>
#include <voxfuse/named.hpp>

#include "engines/device.hpp"
#include "graph/node.hpp"

namespace voxfuse::detail {

class NamedWeights {
 public:
  /// It keeps none of the caller's tensors, and nothing at all if no weight has a name.
  NamedWeights(const Device& device, const Graph& graph);

  [[nodiscard]] const std::vector<Graph::Port>& ports() const { return ports_; }

  /// Calls `take` with the graph that has these values and those given before. If that throws, they
  /// are forgotten.
  void replace(std::span<const NamedInput> values, const std::function<void(const Graph&)>& take);

 private:
  const Device& device_;
  std::vector<Graph::Port> ports_;
  Graph::Remake remake_;
  std::map<std::string, Tensor> replaced_;
};

/// Equal for two graphs that differ in nothing but the values of their tensors and tables.
std::string structure_of(const Nodes& nodes);

}  // namespace voxfuse::detail
