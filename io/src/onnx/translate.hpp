#pragma once

#include <map>
#include <string>
#include <voxfuse/graph.hpp>

#include "onnx/model/model.hpp"

namespace voxfuse::io::detail::onnx {

/// Of the inputs, or float32 if there is none.
[[nodiscard]] ElementType widest_type(const std::map<std::string, TensorSpec>& inputs);

/// Its weights cannot be replaced, and a refusal has no advice.
[[nodiscard]] Graph graph_of(const Model& model, const std::map<std::string, TensorSpec>& inputs);

/// As `OnnxModel::graph`.
[[nodiscard]] Graph translate(const Model& model, const std::map<std::string, TensorSpec>& inputs);

}  // namespace voxfuse::io::detail::onnx
