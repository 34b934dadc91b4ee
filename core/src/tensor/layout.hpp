// Questions about where a strided tensor's elements lie. None of them allocates.
#pragma once

#include <cstdint>
#include <string>
#include <voxfuse/detail/element_walk.hpp>
#include <voxfuse/tensor.hpp>

namespace voxfuse::detail {

/// Throws unless the extents and their product fit the kernels' indices.
void check_shape(const std::string& argument, ElementType type, const Shape& shape);

/// Also throws unless there is one non-negative stride per axis, and the span fits too.
void check_spec(const std::string& argument, const TensorSpec& spec);

/// Elements from the first to one past the last.
std::int64_t span_of(const TensorSpec& spec);

/// For equal shapes. The stride of an axis with one element means nothing and is ignored.
bool same_strides(const TensorSpec& a, const TensorSpec& b);
inline bool is_row_major(const TensorSpec& spec) {
  return same_strides(spec, row_major(spec.type, spec.shape));
}

/// A contiguous tensor whose axes lie in the order of those strides, if it has as many.
TensorSpec contiguous_like(const Shape& strides, ElementType type, const Shape& shape);

/// Whether an element of one is an element of the other. Interleaved tensors, such as different
/// channels of one field, do not overlap.
bool overlap(const Borrowed& a, const Borrowed& b);

ElementWalk walk_of(const Borrowed& tensor);

/// Whether two indices might name one element.
bool overlaps_itself(const TensorSpec& spec);

inline std::size_t dense_bytes(const Shape& shape, ElementType type) {
  return static_cast<std::size_t>(shape.elements()) * size_of(type);
}
inline std::size_t span_bytes(const TensorSpec& spec) {
  return static_cast<std::size_t>(span_of(spec)) * size_of(spec.type);
}

/// Row-major, and it owns the values.
Tensor on_host(std::vector<double> values, const Shape& shape);

/// The type that kernels compute in, for tensors of this one.
inline ElementType arithmetic_for(ElementType type) {
  return type == ElementType::float64 ? type : ElementType::float32;
}

}  // namespace voxfuse::detail
