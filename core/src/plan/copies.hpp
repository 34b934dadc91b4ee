// Copies on the device, element by element.
#pragma once

#include <voxfuse/tensor.hpp>

#include "engines/device.hpp"
#include "kernel/pick_kernel.hpp"

namespace voxfuse::detail {

/// A thread takes a run of elements `in_runs`, as on a CPU, and otherwise one.
PickTiling tile_pick(const Shape& source_strides, const TensorSpec& target, bool in_runs);

/// Between any types and strides. With a `line`, it stores the position of the largest value in
/// each.
void launch_copy(const Device& device, const Borrowed& source, const Borrowed& target,
                 bool to_integers = false, const SearchedLine& line = {});

/// To row-major floats, from a tensor that the device reaches.
void enqueue_as_floats(const Device& device, const Borrowed& source, std::byte* target);

}  // namespace voxfuse::detail
