// The tables and tiles of the stages that no plan runs.
#pragma once

#include <vector>

#include "kernel/pick_kernel.hpp"
#include "kernel/resample_kernel.hpp"
#include "network/node.hpp"

namespace voxfuse::detail {

/// Those of all five axes, one after another.
std::vector<ResampleTap> taps_of(const Resize& how, const Shape& source, const Shape& target);
std::vector<ResampleTap> taps_of(const Pad& how, const Shape& source, const Shape& target);

/// For a target of five axes. Neither of these allocates.
ResampleTiling tile_resample(const TensorSpec& target);
/// A thread takes a run of elements `in_runs`, as on a CPU, and otherwise one.
PickTiling tile_pick(const Shape& source_strides, const TensorSpec& target, bool in_runs);

}  // namespace voxfuse::detail
