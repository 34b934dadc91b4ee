// Memory that holds a box of a volume.
#pragma once

#include <array>
#include <cstdint>
#include <voxfuse/detail/boxes.hpp>
#include <voxfuse/tensor.hpp>

#include "tensor/extents.hpp"

namespace voxfuse::detail {

/// Along d, h and w.
using Ranges = std::array<Range, 3>;

/// With all samples and channels of this shape.
inline Box box_of(const Shape& shape, const Ranges& ranges) {
  Box box = all_of(shape);
  for (std::size_t axis = 0; axis < ranges.size(); ++axis)
    set_range(box, d_axis + axis, ranges[axis]);
  return box;
}

struct VolumePart {
  Borrowed tensor;  ///< of five axes
  Ranges ranges;
  bool holds_integers = false;

  /// Of ranges within its own.
  [[nodiscard]] Borrowed within(const Ranges& wanted) const {
    Borrowed part = tensor;
    for (std::size_t axis = 0; axis < ranges.size(); ++axis) {
      move_start(part, axis, wanted[axis].begin - ranges[axis].begin);
      part.spec.shape[d_axis + axis] = wanted[axis].size();
    }
    return part;
  }

  /// The same memory, backwards along the axes whose bits are set.
  [[nodiscard]] VolumePart flipped(unsigned axes) const {
    VolumePart part = *this;
    for (std::size_t axis = 0; axis < ranges.size(); ++axis) {
      if ((axes >> axis & 1U) == 0) continue;
      move_start(part.tensor, axis, ranges[axis].size() - 1);
      part.tensor.spec.strides[d_axis + axis] *= -1;
    }
    return part;
  }

 private:
  static void move_start(Borrowed& moved, std::size_t axis, std::int64_t by) {
    moved.data = static_cast<const std::byte*>(moved.data) +
                 by * moved.spec.strides[d_axis + axis] *
                     static_cast<std::int64_t>(size_of(moved.spec.type));
  }
};

}  // namespace voxfuse::detail
