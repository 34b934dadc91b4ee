// What is done to a model on loading, before any shape is known.
#pragma once

#include "onnx/model/model.hpp"

namespace voxfuse::io::detail::onnx {

/// Drops the nodes and blanks the results that no output needs, so that they need no support.
void prune(Body& body);

/// Throws with every operator, attribute and input that is not supported, and every name that is
/// not defined exactly once before its use.
void check(const Model& model);

}  // namespace voxfuse::io::detail::onnx
