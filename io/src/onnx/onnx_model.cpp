#include <voxfuse/io/onnx.hpp>

#include "onnx/input_axes.hpp"
#include "onnx/model/ports.hpp"
#include "onnx/translate.hpp"

namespace voxfuse::io {

OnnxModel::OnnxModel(const std::filesystem::path& file)
    : model_(std::make_shared<const detail::onnx::Model>(detail::onnx::read_model(file))) {}

OnnxModel::OnnxModel(std::span<const std::byte> bytes)
    : model_(std::make_shared<const detail::onnx::Model>(detail::onnx::parse_model(bytes))) {}

std::vector<std::string> OnnxModel::input_names() const {
  return detail::onnx::input_names(*model_);
}

std::vector<std::string> OnnxModel::output_names() const { return model_->body.outputs; }

Graph OnnxModel::graph(const std::map<std::string, TensorSpec>& inputs,
                       const std::map<std::string, IntegerRange>& ranges) const {
  detail::onnx::Model model = *model_;
  for (const auto& [name, range] : ranges) {
    detail::onnx::set_range(model, name,
                            {static_cast<double>(range.min), static_cast<double>(range.max)});
  }
  return detail::onnx::translate(model, detail::onnx::fitted(model, inputs));
}

}  // namespace voxfuse::io
