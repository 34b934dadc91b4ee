#pragma once

#include <map>
#include <string>
#include <voxfuse/graph.hpp>

#include "onnx/model/model.hpp"

namespace voxfuse::io::detail::onnx {

/// Of the inputs, or float32 if there is none.
[[nodiscard]] ElementType widest_type(const std::map<std::string, TensorSpec>& inputs);

/// Its weights cannot be replaced, and a refusal has no advice. Those `apart` are in it by name,
/// wherever the model reads them.
[[nodiscard]] Graph graph_of(const Model& model, const std::map<std::string, TensorSpec>& inputs,
                             const std::vector<std::string>& apart = {});

/// As `OnnxModel::graph`.
[[nodiscard]] Graph translate(const Model& model, const std::map<std::string, TensorSpec>& inputs);

}  // namespace voxfuse::io::detail::onnx
