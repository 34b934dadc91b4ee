#pragma once

#include <map>
#include <string>
#include <voxfuse/graph.hpp>

#include "onnx/model/model.hpp"

namespace voxfuse::io::detail::onnx {

/// As `OnnxModel::graph`.
[[nodiscard]] Graph translate(const Model& model, const std::map<std::string, TensorSpec>& inputs);

}  // namespace voxfuse::io::detail::onnx
