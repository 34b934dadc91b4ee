// Which layouts kernels reach directly, and the copies that stand in for the others.
#pragma once

#include <vector>
#include <voxfuse/tensor.hpp>

#include "kernel/transpose_kernel.hpp"

namespace voxfuse::detail {

enum class Order {
  rows,           ///< the last voxel axis is the fastest
  channels_last,  ///< the channels are the fastest, and then the last voxel axis
  scattered,      ///< any other: threads that take neighbouring voxels meet a cache line each
};

/// `axes` says which of (n, c, d, h, w) the tensor has.
Order order_of(const TensorSpec& spec, const std::vector<int>& axes);

/// A contiguous tensor with these of the axes of `like`, which keep their order in memory.
TensorSpec laid_out_like(const TensorSpec& like, const Shape& shape, const std::vector<int>& axes);

/// Whether a copy to or from a row-major tensor is faster than reaching this one directly.
bool transposing_pays(const TensorSpec& spec, const std::vector<int>& axes);

/// For tensors of one shape and type. Does not allocate.
TransposeTiling tile_transpose(const TensorSpec& source, const TensorSpec& target);

}  // namespace voxfuse::detail
