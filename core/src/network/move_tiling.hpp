// The tiles of the partitions that no plan runs.
#pragma once

#include <voxfuse/tensor.hpp>

#include "engines/device.hpp"
#include "kernel/pick_kernel.hpp"
#include "kernel/resample_kernel.hpp"
#include "kernel/window_kernel.hpp"

namespace voxfuse::detail {

/// With five axes, as `lifted` has them.
TensorRef reference_to(const Borrowed& tensor);

/// For a target of five axes. None of these allocates.
ResampleTiling tile_resample(const TensorSpec& target, int thread_channels = 1);
/// The channels that one thread can take.
int resampled_together(const Resampling& resampling, const Borrowed& source,
                       const Borrowed& target);
/// For summaries of this shape.
WindowTiling tile_merge(const Merge& merge, const Shape& source);
/// A thread takes a run of elements `in_runs`, as on a CPU, and otherwise one.
PickTiling tile_pick(const Shape& source_strides, const TensorSpec& target, bool in_runs);

/// Between any types and strides. With a `line`, it stores the position of the largest value in
/// each.
void launch_copy(const Device& device, const Borrowed& source, const Borrowed& target,
                 bool to_integers = false, const SearchedLine& line = {});

}  // namespace voxfuse::detail
