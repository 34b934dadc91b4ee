// Ways to rearrange a value. Constants are folded; variables get nodes.
#pragma once

#include "onnx/builder.hpp"

namespace voxfuse::io::detail::onnx {

[[nodiscard]] Value reshape(Builder& builder, const Value& x, const Shape& shape);
/// An empty order changes nothing.
[[nodiscard]] Value transpose(Builder& builder, const Value& x, const AxisList& order);
/// All `count` elements must exist.
[[nodiscard]] Value slice(Builder& builder, const Value& x, std::size_t axis, std::int64_t start,
                          std::int64_t count, std::int64_t step = 1);
/// All positions must exist.
[[nodiscard]] Value gather(Builder& builder, const Value& x, std::size_t axis,
                           const Integers& positions);
[[nodiscard]] Value concat(Builder& builder, const Values& parts, std::size_t axis);
/// Repeats `x` along each axis to fill `shape`, of whose extents its own are factors.
[[nodiscard]] Value repeat(Builder& builder, const Value& x, const Shape& shape);
[[nodiscard]] Value pad(Builder& builder, const Value& x, const Pad& how);

/// What `repeat` has broadcast to this value; or else the value itself.
[[nodiscard]] Value unrepeated(const Builder& builder, const Value& x);

/// The transposition that a variable has put off, or none.
[[nodiscard]] AxisList pending_order(const Value& x);

/// Joins neighbouring axes that are of the same class, to bring many axes down to a few.
[[nodiscard]] Shape joined(const Shape& shape, const Integers& classes);

/// A shape with as few axes as a graph's nodes take, in which one axis has been kept whole.
struct FewAxes {
  Shape shape;
  std::size_t axis;
};

[[nodiscard]] FewAxes few_axes_around(const Shape& shape, std::size_t axis);

}  // namespace voxfuse::io::detail::onnx
