// Joins convolutions that read one value in the same way. Engines pad a few output channels to a
// whole tile, so two narrow layers can run in the time of one.
#pragma once

#include "graph/node.hpp"
#include "network/estimator.hpp"

namespace voxfuse::detail {

/// The same graph, with each such group as one convolution and slices of it, where that is faster.
Nodes with_siblings_joined(const Nodes& nodes, const Device& device, const Estimator& estimator);

}  // namespace voxfuse::detail
