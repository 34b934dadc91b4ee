#include <voxfuse/io/onnx.hpp>

#include "onnx/input_axes.hpp"
#include "onnx/model/ports.hpp"
#include "onnx/translate.hpp"

namespace voxfuse::io {
namespace {

/// Its initializers of floats.
std::vector<Graph::Port> weights_in(const detail::onnx::Model& model) {
  std::vector<Graph::Port> weights;
  for (const auto& [name, tensor] : model.body.initializers) {
    const auto* constant = std::get_if<detail::onnx::Constant>(&tensor);
    if (constant == nullptr || !is_real(constant->kind())) continue;
    const bool is_wide = constant->kind() == detail::onnx::Kind::float64;
    const ElementType type = is_wide ? ElementType::float64 : ElementType::float32;
    weights.push_back({name, row_major(type, constant->shape())});
  }
  return weights;
}

}  // namespace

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
  const auto remake = [model, specs = detail::onnx::fitted(model, inputs)](
                          const std::map<std::string, Tensor>& replaced) {
    detail::onnx::Model changed = model;
    for (const auto& [name, tensor] : replaced)
      changed.body.initializers.at(name) = detail::onnx::Constant::of(tensor);
    return detail::onnx::translate(changed, specs);
  };
  Graph graph = remake({});
  graph.set_remake(weights_in(model), remake);
  return graph;
}

}  // namespace voxfuse::io
