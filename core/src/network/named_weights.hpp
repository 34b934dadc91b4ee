// What a network keeps to take other values for its named weights: its partitions' tensors, and a
// way to make its graph again for weights that were folded into others.
#pragma once

#include <map>
#include <set>
#include <span>
#include <string>
#include <voxfuse/named.hpp>

#include "engines/device.hpp"
#include "graph/node.hpp"
#include "network/partitioning.hpp"
#include "plan/weight_pool.hpp"

namespace voxfuse::detail {

class NamedWeights {
 public:
  /// Tensors of the caller's, by their names.
  using Given = std::map<std::string, Tensor>;

  /// It keeps none of the caller's tensors, and nothing at all if no weight has a name.
  NamedWeights(const Device& device, const Graph& graph, WeightPool& pool, bool borrows = false);

  [[nodiscard]] const std::vector<Graph::Port>& ports() const { return ports_; }
  /// The graph that it was made from, on tensors that it may keep.
  [[nodiscard]] Graph own(const Graph& graph) const;
  [[nodiscard]] Given checked(std::span<const NamedInput> values) const;

  /// Notes which weights reach the partitions whole, and in no other way.
  void follow(Nodes nodes, Partitioning partitioning);
  [[nodiscard]] const Partitioning& partitioning() const { return partitioning_; }
  [[nodiscard]] bool reach_partitions(const Given& given) const;
  /// Puts copies of such weights into `partitioning`, and returns which partitions have changed.
  std::vector<bool> substitute(const Given& given, bool has_siblings);

  /// For any weights. Calls `take` with the graph that has these values and those given before. If
  /// that throws, they are forgotten.
  void remake(const Given& given, const std::function<void(const Graph&)>& take);
  /// Of a graph that was made again.
  static void check_outputs(const Graph& graph, const std::vector<Graph::Port>& outputs);

 private:
  /// Row-major, in float unless it is in double.
  [[nodiscard]] Tensor host_copy(const std::string& name, const Tensor& tensor) const;
  /// For a graph whose nodes have the named tensors themselves, at most in other shapes.
  [[nodiscard]] Graph::Remake remake_by_substitution(Graph graph) const;
  void keep(const std::string& name, const Tensor& tensor, bool has_siblings);

  const Device& device_;
  WeightPool& pool_;
  bool borrows_;
  std::set<std::string> borrowed_;  ///< whose tensors are good only within a call
  std::vector<Graph::Port> ports_;
  Graph::Remake remake_;
  std::map<std::string, Tensor> replaced_;
  Partitioning partitioning_;
  std::set<std::string> in_partitions_;
};

/// Equal for two graphs that differ in nothing but the values of their tensors and tables.
std::string structure_of(const Nodes& nodes);

}  // namespace voxfuse::detail
