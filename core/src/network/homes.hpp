// Chooses where values are written, so that concatenations and outputs need no copy.
#pragma once

#include <vector>

#include "network/chains.hpp"
#include "network/partitioning.hpp"

namespace voxfuse::detail {

/// A new store in the workspace.
Place add_inner(Partitioning& partitioning, ElementType type, const Shape& shape,
                bool channels_last);
/// The same for a node's value, in the type and the layout that the rules give it.
Place add_inner(Partitioning& partitioning, const PartitioningRules& rules, const Node& node);

/// Where part `index` of a concatenation lies in the whole.
Place part_of(const Nodes& nodes, const Node& concat, std::size_t index, const Place& whole);
/// Where a view's source must lie for its value to lie at `place`, if anywhere.
std::optional<Place> source_place(const Nodes& nodes, const Node& view, const Place& place);

/// For each node, where its reader wants it, if anywhere. Every output and concatenation has one.
std::vector<Place> choose_homes(const Nodes& nodes, const Fusion& fusion,
                                const PartitioningRules& rules, Partitioning& partitioning);

}  // namespace voxfuse::detail
