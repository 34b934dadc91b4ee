// Rewrites of a graph that give the same result in less time or memory.
#pragma once

#include <cstdint>
#include <functional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "graph/node.hpp"
#include "network/estimator.hpp"

namespace voxfuse::detail {

/// Convolutions that read one value alike become one and slices of it, where that is faster.
/// Engines pad a few output channels to a whole tile, so two narrow layers can run in the time of
/// one.
Nodes with_siblings_joined(const Nodes& nodes, const Device& device, const Estimator& estimator);

/// A convolution of a value whose voxels are repeated, as by a nearest resize, becomes a transposed
/// one of the smaller value, where that is faster.
Nodes with_upsampling_merged(Nodes nodes, const Device& device, const Estimator& estimator);
/// How often a node repeats each voxel, if that is all it does.
std::optional<Index3> repeats_of(const Nodes& nodes, int index);

/// Moves in a row that leave the channels whole, such as those into shifted windows, become one
/// gather.
Nodes with_moves_joined(const Nodes& nodes);

/// A constant bias of attention whose matrices mostly repeat, as the masks of shifted windows do,
/// becomes a list of the distinct ones. If it has a name, that is added to `merged_weights`.
Nodes with_biases_listed(const Nodes& nodes, const Device& device,
                         std::set<std::string>& merged_weights);

// The next two give a graph for each place where they apply to values of over `large` elements.

/// A convolution of a large concatenation becomes the sum of one over each part. The whole is then
/// never stored, and a skip connection is done with before the other part is computed.
std::vector<Nodes> with_a_concat_summed(const Nodes& nodes, std::int64_t large);

/// A run of layers with no norm among them is computed in slabs along d, so that its inner values
/// are no longer large. The slabs' halos are computed twice.
std::vector<Nodes> with_a_run_in_slabs(const Nodes& nodes, std::int64_t large);

/// Applies those that clearly lower `peak_of`.
Nodes with_less_memory(Nodes nodes, std::int64_t large,
                       const std::function<std::size_t(const Nodes&)>& peak_of);

/// A copy of a graph, in which nodes can be left out, added and put in another order.
struct Rewritten {
  explicit Rewritten(const Nodes& given) : original(given), moved_to(given.size(), -1) {}

  /// Its sources must have been copied or replaced.
  void copy(int index) {
    Node node = original[index];
    node.name = name_of(original, index);
    for (int& source : node.sources) source = moved_to[source];
    moved_to[index] = static_cast<int>(nodes.size());
    nodes.push_back(std::move(node));
  }

  /// Adds a node under the name of the original at `index`.
  int add(int index, Operation work, std::vector<int> sources) {
    const int added = add_node(nodes, std::move(work), std::move(sources), original[index].shape);
    nodes[added].name = name_of(original, index);
    return added;
  }

  const Nodes& original;
  Nodes nodes{};
  std::vector<int> moved_to;  ///< for each original, the node that has its value
};

}  // namespace voxfuse::detail
