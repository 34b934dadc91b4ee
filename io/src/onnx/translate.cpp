// Runs a model's nodes in order, on values whose shapes are known.
#include "onnx/translate.hpp"

#include <algorithm>
#include <voxfuse/error.hpp>
#include <voxfuse/io/onnx.hpp>

#include "onnx/call.hpp"
#include "onnx/operator.hpp"
#include "onnx/ports.hpp"
#include "onnx/problems.hpp"

namespace voxfuse::io {
namespace detail::onnx {
namespace {

std::int64_t elements_given(const Model& model, const Shapes& inputs) {
  std::int64_t elements = model.stored_elements;
  for (const auto& input : inputs) {
    elements = std::min(elements + input.second.elements(), most_elements);
  }
  return elements;
}

class Translator {
 public:
  Translator(const Model& model, std::int64_t elements) : model_(model), builder_(elements) {}

  void add_input(const Port& port, const TensorSpec& spec) {
    const bool whole = port.kind != Kind::float32 && port.kind != Kind::float64;
    values_.emplace(port.name, builder_.adopt(builder_.graph().input(port.name, spec), whole));
  }

  Graph finish() {
    const Values outputs = run(model_.body);
    problems_.refuse_any();
    builder_.set_name("");
    for (std::size_t i = 0; i < outputs.size(); ++i) add_output(model_.body.outputs[i], outputs[i]);
    return std::move(builder_.graph());
  }

 private:
  /// A graph takes whatever comes straight from an ArgMax for indices, even if it was cast.
  void add_output(const std::string& name, const Value& value) {
    Graph::Value result = builder_.settled(value);
    Graph trial = builder_.graph();
    trial.output(name, result);
    if (trial.outputs().back().holds_indices && !holds_wholes(value)) {
      result = builder_.settled(builder_.pointwise(value, Tail{}.multiply(1)));
    }
    builder_.graph().output(name, result);
  }

  /// Gives no outputs if a node before one has failed.
  Values run(const Body& body) {
    for (const auto& [name, tensor] : body.initializers) {
      if (const auto* known = std::get_if<Constant>(&tensor))
        values_.insert_or_assign(name, *known);
    }
    for (const Node& node : body.nodes) {
      try {
        run(node);
      } catch (const std::runtime_error& error) {
        problems_.add(node, error.what());
      }
    }
    Values outputs;
    for (const std::string& name : body.outputs) {
      if (!values_.contains(name)) return {};
      outputs.push_back(values_.at(name));
    }
    return outputs;
  }

  void run(const Node& node) {
    std::vector<std::optional<Value>> inputs;
    for (const std::string& name : node.inputs) {
      if (!name.empty() && !values_.contains(name)) return;  // its cause has been noted
      inputs.push_back(name.empty() ? std::nullopt : std::optional(values_.at(name)));
    }
    builder_.set_name(node.name);
    Call call(builder_, model_.opset, node, std::move(inputs),
              [this](const Body& branch) { return run(branch); });
    find_operator(node.op)->translate(call);
    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i].empty()) continue;
      if (i >= call.outputs().size()) refuse("it gives no output " + std::to_string(i + 1));
      values_.insert_or_assign(node.outputs[i], call.outputs()[i]);
    }
  }

  const Model& model_;
  Builder builder_;
  Problems problems_;
  std::map<std::string, Value> values_;
};

}  // namespace

Graph translate(const Model& model, const std::map<std::string, TensorSpec>& inputs) {
  Shapes given;
  for (const auto& [name, spec] : inputs) given[name] = spec.shape;
  const Shapes shapes = input_shapes(model, given);
  const ElementType type = inputs.empty() ? ElementType::float32 : inputs.begin()->second.type;
  Translator translator(model, elements_given(model, shapes));
  Names described;
  for (const Port& port : model.inputs) {
    const Shape& shape = shapes.at(port.name);
    translator.add_input(
        port, inputs.contains(port.name) ? inputs.at(port.name) : row_major(type, shape));
    described.push_back(port.name + ' ' + to_string(shape));
  }
  try {
    return translator.finish();
  } catch (const std::runtime_error& error) {
    throw Error(model.file, "for " + join(described) + ": " + error.what());
  }
}

}  // namespace detail::onnx

OnnxModel::OnnxModel(const std::filesystem::path& file)
    : model_(std::make_shared<const detail::onnx::Model>(detail::onnx::read_model(file))) {}

std::vector<std::string> OnnxModel::input_names() const {
  return detail::onnx::input_names(*model_);
}

std::vector<std::string> OnnxModel::output_names() const { return model_->body.outputs; }

Graph OnnxModel::graph(const std::map<std::string, TensorSpec>& inputs) const {
  return detail::onnx::translate(*model_, inputs);
}

}  // namespace voxfuse::io
