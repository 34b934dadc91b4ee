// Follows the d, h and w of a graph's inputs through its nodes.
#pragma once

#include <array>
#include <vector>

#include "graph/node.hpp"

namespace voxfuse::detail {

/// For d, h and w, the position of the value's axis that runs along it, or `no_axis`.
/// Only these axes are worth cutting. Each has more than one element.
using VolumeAxes = std::array<int, 3>;
inline constexpr int no_axis = -1;
inline constexpr VolumeAxes no_volume{no_axis, no_axis, no_axis};

/// One for each node. A `Summary` has none, nor has what is computed from it alone.
std::vector<VolumeAxes> volume_axes_of(const Nodes& nodes);

}  // namespace voxfuse::detail
