// Reductions, and the steps that depend on one.
#pragma once

#include <functional>

#include "onnx/builder.hpp"

namespace voxfuse::io::detail::onnx {

enum class Reduction { sum, mean, max, min, logsumexp, product };

/// The reduced axes stay, with an extent of 1.
[[nodiscard]] Value reduce(Builder& builder, const Value& x, const AxisList& axes, Reduction how);

/// Steps that name `axes` of `x` and keep its rank, whatever its pending transposition.
[[nodiscard]] Variable along(Builder& builder, const Value& x, const AxisList& axes,
                             const std::function<Tail(const Axes&)>& steps);

/// To a mean of 0 and a variance of 1 over `axes`: as an instance or a group norm, if it is one.
[[nodiscard]] Value normalize(Builder& builder, const Value& x, const AxisList& axes, double eps);

}  // namespace voxfuse::io::detail::onnx
