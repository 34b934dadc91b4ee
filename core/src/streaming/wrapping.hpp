// Boxes that pass the ends of a periodic tensor.
#pragma once

#include <cstdint>
#include <vector>

#include <voxfuse/detail/boxes.hpp>

namespace voxfuse::detail {

/// From 0 up to, but without, the extent.
inline std::int64_t wrapped_position(std::int64_t position, std::int64_t extent) {
  return (position % extent + extent) % extent;
}

struct WrappedPiece {
  Box in_tensor;
  Box in_box;
};

/// Cuts a box wherever it passes an end of the tensor, which repeats there.
std::vector<WrappedPiece> wrapped_pieces(const Shape& tensor, const Box& box);

}  // namespace voxfuse::detail
