// Operators that a file defines itself, as functions of other operators.
#pragma once

#include "onnx/model/read_tensor.hpp"

namespace voxfuse::io::detail::onnx {

/// Replaces each call by the function's nodes. Overloads and the defaults of attributes are newer
/// than the oldest ONNX library that this builds with, so a call that needs either is left alone.
void inline_functions(proto::ModelProto& model);

}  // namespace voxfuse::io::detail::onnx
