// Folds what has no formula on loading, such as a softmax or a convolution of weights.
#pragma once

#include "onnx/builder.hpp"

namespace voxfuse::io::detail::onnx {

/// Runs the builder's graph on the host. It has no input, and its type is float32 or float64.
[[nodiscard]] Constant evaluate(Builder& builder, const Variable& value);

}  // namespace voxfuse::io::detail::onnx
