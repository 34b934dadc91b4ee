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
[[nodiscard]] Value concat(Builder& builder, const Values& parts, std::size_t axis);
/// Repeats `x` along each axis to fill `shape`, of whose extents its own are factors.
[[nodiscard]] Value repeat(Builder& builder, const Value& x, const Shape& shape);

/// What `repeat` has broadcast to this value; or else the value itself.
[[nodiscard]] Value unrepeated(const Builder& builder, const Value& x);

/// The transposition that a variable has put off, or none.
[[nodiscard]] AxisList pending_order(const Value& x);

/// Joins neighbouring axes that are of the same class, to bring many axes down to a few.
[[nodiscard]] Shape joined(const Shape& shape, const Integers& classes);

}  // namespace voxfuse::io::detail::onnx
