// Sums of products of constants, in Einstein's notation.
#pragma once

#include <string>
#include <vector>

#include "onnx/builder.hpp"

namespace voxfuse::io::detail::onnx {

/// As NumPy's, with an equation such as "...ij,jk->...ik".
[[nodiscard]] Constant einsum(Builder& builder, std::string equation,
                              const std::vector<Constant>& factors);

}  // namespace voxfuse::io::detail::onnx
