// What the rewrites of a graph share.
#pragma once

#include <utility>
#include <vector>

#include "graph/node.hpp"

namespace voxfuse::detail {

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
