// Passes see every value as (n, c, d, h, w). One of fewer axes lacks d first, then h, w, c and n.
#pragma once

#include <utility>
#include <vector>
#include <voxfuse/tensor.hpp>

#include "tensor/extents.hpp"

namespace voxfuse::detail {

/// Which of the five a value of this rank has.
inline std::vector<int> axes_of_rank(std::size_t rank) {
  std::vector<int> axes;
  for (int position = 0; std::cmp_less(position, rank); ++position) {
    axes.push_back(position <= c_axis ? position : axis_count - static_cast<int>(rank) + position);
  }
  return axes;
}

/// One number for each of the last axes of a value of this rank, as one for each of the five.
/// Does not allocate.
inline Shape lifted(const Shape& numbers, std::size_t rank, std::int64_t missing = 1) {
  Shape result{missing, missing, missing, missing, missing};
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    const std::size_t position = rank - numbers.size() + i;
    result[position <= c_axis ? position : axis_count - rank + position] = numbers[i];
  }
  return result;
}

inline Shape lifted(const Shape& shape) { return lifted(shape, shape.size()); }

/// A missing axis gets the stride that it would have in a contiguous tensor.
inline TensorSpec lifted(const TensorSpec& spec, std::size_t rank) {
  constexpr std::int64_t missing = INT64_MIN;  // a mirrored axis has a negative stride
  TensorSpec result{spec.type, lifted(spec.shape, rank), lifted(spec.strides, rank, missing)};
  std::int64_t next = 1;
  for (std::size_t axis = axis_count; axis-- > 0;) {
    if (result.strides[axis] == missing) result.strides[axis] = next;
    next = result.strides[axis] * result.shape[axis];
  }
  return result;
}

inline TensorSpec lifted(const TensorSpec& spec) { return lifted(spec, spec.shape.size()); }

inline Shape lowered(const Shape& five, std::size_t rank) {
  Shape shape;
  for (const int axis : axes_of_rank(rank)) shape.push_back(five[axis]);
  return shape;
}

inline std::int64_t voxel_count(const Shape& shape) {
  std::int64_t count = 1;
  for (std::size_t axis = d_axis; axis < shape.size(); ++axis) count *= shape[axis];
  return count;
}

struct TensorAccess {
  static Tensor lifted(const Tensor& tensor, std::size_t rank) {
    return seen_as(tensor, detail::lifted(tensor.spec(), rank));
  }

  static Tensor seen_as(Tensor tensor, const TensorSpec& spec) {
    tensor.borrowed_.spec = spec;
    return tensor;
  }

  static Tensor named(Tensor tensor, const std::string& name) {
    tensor.name_ = std::make_shared<const std::string>(name);
    return tensor;
  }
  static std::string name_of(const Tensor& tensor) { return tensor.name_ ? *tensor.name_ : ""; }

  static Tensor sliced(Tensor tensor, std::size_t axis, std::int64_t start, std::int64_t count) {
    Borrowed& seen = tensor.borrowed_;
    seen.spec.shape[axis] = count;
    seen.data =
        static_cast<const std::byte*>(seen.data) +
        start * seen.spec.strides[axis] * static_cast<std::int64_t>(size_of(seen.spec.type));
    return tensor;
  }

  static Tensor lowered(const Tensor& tensor, std::size_t rank) {
    const auto& [type, shape, strides] = tensor.spec();
    return seen_as(tensor, {type, detail::lowered(shape, rank), detail::lowered(strides, rank)});
  }
};

}  // namespace voxfuse::detail
