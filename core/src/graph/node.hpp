// The nodes of a graph. Each makes one value, which has the node's index.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <variant>
#include <vector>
#include <voxfuse/graph.hpp>

#include "graph/step.hpp"
#include "kernel/resample_kernel.hpp"
#include "kernel/window_kernel.hpp"

namespace voxfuse::detail {

struct InputPort {
  Graph::Port port;
};
struct OutputPort {
  Graph::Port port;
};
struct Concat {
  std::size_t axis;
};
struct Stepping {
  std::size_t axis;
  std::int64_t start;
  std::int64_t step;
};
struct Gather {
  /// For each axis of the value; null if it stays whole. Shared, as every crop copies its node.
  std::array<std::shared_ptr<const std::vector<int>>, 5> positions{};
};
struct Reshape {};
struct Permutation {
  std::vector<int> order;
};
struct Argmax {
  std::size_t axis;  ///< which stays, with an extent of 1
  bool last;
};

/// A resize, a pad or a gather as the taps of all five axes, one after another, as a crop leaves
/// it.
struct Resampling {
  std::vector<ResampleTap> taps;
  double fill = 0;
  std::string label{};
};
/// A `Partial` of all voxels for each sample and channel, as a value of shape (1, n, c, 4).
struct Summary {
  Reducer reducer;
};
/// Joins summaries that are stacked along their first axis. Its value is (n, c, 1) for the outcome
/// `value`, and else an `Affine` for each, as (n, c, 4).
struct Merge {
  Statistic statistic{};
  bool over_samples = false;   ///< n is then 1
  bool over_channels = false;  ///< and c
  int group_size = 1;          ///< channels that share a result, of which each gets a copy
};

struct Node {
  /// A Tensor is a constant. Convolutions and steps are in their form for five axes, and no step
  /// drops an axis. A step's second source, if it has one, is its operand.
  using Work =
      std::variant<InputPort, OutputPort, Tensor, Convolution, Step, Resize, Pad, Gather, Concat,
                   Stepping, Reshape, Permutation, Argmax, Resampling, Summary, Merge>;

  Work work;
  std::vector<int> sources{};  ///< earlier nodes
  Shape shape{};
  std::string name{};
  std::string key{};         ///< that no node of another graph has
  double largest_exact = 0;  ///< see `Graph::keep_exact`
  int first_of_call = 0;     ///< of the nodes that one member of Graph added

  template <class Kind>
  [[nodiscard]] const Kind* as() const {
    return std::get_if<Kind>(&work);
  }
  template <class Kind>
  [[nodiscard]] bool is() const {
    return std::holds_alternative<Kind>(work);
  }
  /// Whether it runs as a `Resampling`.
  [[nodiscard]] bool resamples() const { return is<Resize>() || is<Pad>() || is<Gather>(); }
};

using Nodes = std::vector<Node>;

/// Checks the shape, and returns the node's index.
int add_node(Nodes& nodes, Node::Work work, std::vector<int> sources, const Shape& shape);
/// These three add nothing if they would change nothing.
int add_slice(Nodes& nodes, int source, const Stepping& stepping, std::int64_t count);
int add_reshape(Nodes& nodes, int source, const Shape& shape);
int add_transpose(Nodes& nodes, int source, const std::vector<int>& order);

/// -1 if this graph has no such node.
int find_node(const Nodes& nodes, const std::string& key);
/// The caller's, or one from its kind and position.
std::string name_of(const Nodes& nodes, int index);
/// Throws unless the value has so many axes.
void check_rank(const char* argument, const Shape& shape, std::size_t least, std::size_t most);

}  // namespace voxfuse::detail
