// Spells out the steps that look at all voxels, so that the rest can run on one block at a time.
#pragma once

#include <vector>

#include "graph/node.hpp"

namespace voxfuse::detail {

struct SplitNodes {
  Nodes nodes;
  std::vector<int> values;  ///< for each node of the original, the one that has its value
};

/// Each such step becomes a `Summary`, a `Merge` and elementwise steps, and a constant operand that
/// varies by voxel becomes a node. If `among` is not empty, only the nodes that it marks change.
SplitNodes with_statistics_split(const Nodes& nodes, const std::vector<bool>& among = {});

}  // namespace voxfuse::detail
