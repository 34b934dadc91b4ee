// The tiles of the partitions that no plan runs.
#pragma once

#include <voxfuse/tensor.hpp>

#include "engines/device.hpp"
#include "kernel/resample_kernel.hpp"
#include "kernel/window_kernel.hpp"
#include "plan/copies.hpp"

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

}  // namespace voxfuse::detail
