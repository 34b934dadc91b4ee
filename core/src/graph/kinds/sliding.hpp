// What convolutions and pools share: a window that slides along the voxel axes. A crop of either
// keeps just the padding that it reaches.
#pragma once

#include <algorithm>

#include "graph/node.hpp"

namespace voxfuse::detail {

/// With `neutral` for the axes that a value of this rank lacks.
inline Triple flattened(const Triple& triple, std::size_t rank, std::int64_t neutral) {
  return {rank < 5 ? neutral : triple.d, rank < 4 ? neutral : triple.h, triple.w};
}

inline std::int64_t& entry_of(Triple& triple, std::size_t axis) {
  return axis == 0 ? triple.d : (axis == 1 ? triple.h : triple.w);
}

/// Calls `body(position, entry of a Triple)`.
template <class Body>
void for_voxel_axes(const Shape& shape, const Body& body) {
  for (std::size_t position = d_axis; position < shape.size(); ++position)
    body(position, position + axis_count - shape.size() - d_axis);
}

/// Likewise, for those along which the box is a part.
template <class Body>
void for_cut_axes(const Box& box, const Shape& shape, const Body& body) {
  for_voxel_axes(shape, [&](std::size_t position, std::size_t axis) {
    if (box.extents[position] < shape[position]) body(position, axis);
  });
}

struct Sliding {
  std::int64_t span;
  std::int64_t stride;
  std::int64_t padding;

  /// In the source, with its padding.
  [[nodiscard]] Range reach(const Range& outputs) const {
    return {outputs.begin * stride - padding, (outputs.end - 1) * stride - padding + span};
  }
  /// From the first that so many outputs reach to the last.
  [[nodiscard]] std::int64_t extent_of(std::int64_t outputs) const {
    return reach({0, outputs}).size();
  }
};

template <class Layer>
Sliding sliding_of(const Layer& layer, std::size_t axis) {
  return {layer.dilation[axis] * (layer.weight.shape()[d_axis + axis] - 1) + 1, layer.stride[axis],
          layer.padding[axis]};
}

inline Range within(const Range& range, std::int64_t extent) {
  return {std::max<std::int64_t>(range.begin, 0), std::min(range.end, extent)};
}

inline void add_traits(NodeCrop& crop, const Triple& padding, const Triple& padding_end) {
  for (std::size_t axis = 0; axis < 3; ++axis)
    crop.traits.insert(crop.traits.end(), {padding[axis], padding_end[axis]});
}

}  // namespace voxfuse::detail
