// Activations and norms that exporters spell out in arithmetic.
#pragma once

#include "onnx/builder.hpp"

namespace voxfuse::io::detail::onnx {

/// The same value from one step, if `result` ends such a spelling. Otherwise `result` itself.
[[nodiscard]] Value respelt(Builder& builder, const Value& result);

}  // namespace voxfuse::io::detail::onnx
