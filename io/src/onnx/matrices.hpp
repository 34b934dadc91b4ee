// Products of matrices.
#pragma once

#include <string>

#include "onnx/builder.hpp"

namespace voxfuse::io::detail::onnx {

/// Over the last axis, as a convolution. `weight` is (out, in).
[[nodiscard]] Value linear(Builder& builder, const Value& x, const Constant& weight);
/// As NumPy's.
[[nodiscard]] Value matmul(Builder& builder, const Value& left, const Value& right);
/// As NumPy's, with an equation such as "...ij,jk->...ik". Only constants have diagonals.
[[nodiscard]] Value einsum(Builder& builder, std::string equation, const Values& factors);

}  // namespace voxfuse::io::detail::onnx
