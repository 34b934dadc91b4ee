// Spells out the steps that look at all voxels, so that the rest can run on one block at a time.
#pragma once

#include <vector>

#include "graph/node.hpp"

namespace voxfuse::detail {

struct SplitNodes {
  Nodes nodes;
  std::vector<int> values;  ///< for each node of the original, the one that has its value
};

/// Each such step, and each correlation, becomes a `Summary`, a `Merge` and elementwise steps. A
/// constant operand that varies by voxel becomes a node.
SplitNodes with_statistics_split(const Nodes& nodes);

}  // namespace voxfuse::detail
