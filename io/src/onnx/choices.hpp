// Comparing values and choosing between them, element by element. A mask holds 0 and 1.
#pragma once

#include "onnx/builder.hpp"

namespace voxfuse::io::detail::onnx {

/// Shapes broadcast, and constants are folded. NaN differs from everything, and passes no other
/// test.
[[nodiscard]] Value is_greater(Builder& builder, const Value& left, const Value& right);
[[nodiscard]] Value is_at_least(Builder& builder, const Value& left, const Value& right);
[[nodiscard]] Value is_equal(Builder& builder, const Value& left, const Value& right);
[[nodiscard]] Value differs(Builder& builder, const Value& left, const Value& right);
[[nodiscard]] Value is_nan(Builder& builder, const Value& x);
[[nodiscard]] Value is_nonzero(Builder& builder, const Value& x);
[[nodiscard]] Value negated(Builder& builder, const Value& mask);

/// NaN and infinity on the side that is not chosen do not reach the result.
[[nodiscard]] Value choose(Builder& builder, const Value& mask, const Value& yes, const Value& no);

/// NaN wins.
[[nodiscard]] Value greatest(Builder& builder, const Value& left, const Value& right);
[[nodiscard]] Value least(Builder& builder, const Value& left, const Value& right);

}  // namespace voxfuse::io::detail::onnx
