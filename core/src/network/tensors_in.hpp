// Reaches every constant tensor of a graph's nodes, or of a partitioning.
#pragma once

#include <functional>

#include "graph/node.hpp"
#include "network/partitioning.hpp"

namespace voxfuse::detail {

/// It may replace the tensor by one of the same shape.
using TensorVisitor = std::function<void(Tensor&)>;

void visit_tensors(Nodes& nodes, const TensorVisitor& visit);
void visit_tensors(Partition& partition, const TensorVisitor& visit);
void visit_tensors(Partitioning& partitioning, const TensorVisitor& visit);

/// Once for each use.
std::multiset<std::string> weight_names_in(Nodes nodes);

}  // namespace voxfuse::detail
