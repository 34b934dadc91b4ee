// Runs a model's nodes in order, on values whose shapes are known.
#include "onnx/translate.hpp"

#include <algorithm>
#include <set>
#include <voxfuse/error.hpp>

#include "onnx/builder.hpp"
#include "onnx/call.hpp"
#include "onnx/demands.hpp"
#include "onnx/integers.hpp"
#include "onnx/model/operator.hpp"
#include "onnx/model/ports.hpp"
#include "onnx/model/problems.hpp"
#include "onnx/wrapping.hpp"

namespace voxfuse::io::detail::onnx {
namespace {

std::int64_t elements_given(const Model& model, const Shapes& inputs) {
  std::int64_t elements = model.stored_elements;
  for (const auto& input : inputs) {
    elements = std::min(elements + input.second.elements(), most_elements);
  }
  return elements;
}

/// A graph's errors begin with one of its arguments, and may count the steps of a tail. The user
/// knows neither.
std::string in_terms_of_node(const std::runtime_error& error) {
  const auto* of_graph = dynamic_cast<const Error*>(&error);
  if (of_graph == nullptr) return error.what();
  const std::string& argument = of_graph->argument();
  const std::string problem = ' ' + of_graph->problem();
  if (const auto* of_step = dynamic_cast<const StepError*>(&error))
    return "it " + of_step->reason();
  if (argument == "value" || argument == "tail") return "its result" + problem;
  return (argument.find(' ') == std::string::npos ? "its " : "") + argument + problem;
}

class Translator {
 public:
  Translator(const Model& model, std::int64_t elements, ElementType type, const Names& apart)
      : model_(model),
        apart_(apart.begin(), apart.end()),
        demands_(demands_in(model)),
        allowance_(elements),
        builder_(allowance_, type) {}

  void add_input(const Port& port, const TensorSpec& spec) {
    const Graph::Value given = builder_.graph().input(port.name, spec);
    if (&port == &model_.inputs.front()) voxels_ = voxels_of(spec.shape);
    at_port("input", port.name, [&] {
      Variable input =
          builder_.adopt(wrapped_input(builder_.graph(), given, model_.wrapping, voxels_));
      set_type(input, port, demands_[port.name].exactness, builder_);
      values_.emplace(port.name, input);
    });
  }

  Graph finish() {
    const Values outputs = run(model_.body);
    builder_.set_name("");
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const std::string& name = model_.body.outputs[i];
      at_port("output", name, [&] { add_output(name, outputs[i]); });
    }
    problems_.refuse_any();
    return std::move(builder_.graph());
  }

 private:
  using Inputs = std::vector<std::optional<Value>>;

  template <class Work>
  void at_port(const std::string& side, const std::string& name, const Work& work) {
    try {
      work();
    } catch (const std::runtime_error& error) {
      problems_.add(side + ' ' + in_quotes(name) + ": " + in_terms_of_node(error));
    }
  }

  /// A graph takes whatever comes straight from an ArgMax for indices, even if it was cast.
  void add_output(const std::string& name, const Value& value) {
    if (const auto* constant = std::get_if<Constant>(&value)) check_exact(*constant, builder_);
    Graph::Value result = builder_.settled(value);
    Graph trial = builder_.graph();
    trial.output(name, result);
    if (trial.outputs().back().holds_indices && !holds_wholes(value)) {
      result = builder_.settled(builder_.pointwise(value, Tail{}.multiply(1)));
    }
    const bool holds_scores = !model_.integer_outputs.contains(name);
    builder_.graph().output(
        name, wrapped_output(builder_.graph(), result, holds_scores, model_.wrapping, voxels_));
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
        problems_.add(node, in_terms_of_node(error));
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
    Inputs inputs;
    for (const std::string& name : node.inputs) {
      if (!name.empty() && !values_.contains(name)) return;  // its cause has been noted
      inputs.push_back(name.empty() ? std::nullopt : std::optional(values_.at(name)));
    }
    std::optional<Values> results = keep_apart(node, inputs) ? std::nullopt : folded(node, inputs);
    if (!results) {
      name_weights(node, inputs);
      results = translated(builder_, node, inputs, Exactness::none);
    }
    if (results->empty() && !problems_.empty()) return;  // a branch has failed
    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i].empty()) continue;
      if (i >= results->size()) refuse("it gives no output " + std::to_string(i + 1));
      values_.insert_or_assign(node.outputs[i], (*results)[i]);
    }
    for (const std::string& name : node.inputs) {
      if (demands_[name].last_reader == &node) values_.erase(name);
    }
  }

  /// A variable is never folded, nor left out for its values. Only layers need a constant, which
  /// they take as it is. Returns whether the node reads such a weight.
  bool keep_apart(const Node& node, Inputs& inputs) {
    bool reads_any = false;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const std::string& name = node.inputs[i];
      std::optional<Value>& input = inputs[i];
      auto* const weight = input ? std::get_if<Constant>(&*input) : nullptr;
      if (weight == nullptr || !apart_.contains(name) || find_operator(node.op)->role_of(i) == 's')
        continue;
      reads_any = true;
      weight->set_name(name);
      const bool is_linear = node.op == "Gemm" && i == 1 && node.attributes.contains("transB") &&
                             Call(builder_, model_.opset, node, inputs, {}).integer("transB") != 0;
      if (is_linear || (i > 0 && (node.op == "Conv" || node.op == "ConvTranspose"))) continue;
      const Kind kind = weight->kind();
      Variable variable = builder_.variable(*weight);
      variable.kind = kind;
      input = variable;
    }
    return reads_any;
  }

  /// A network can replace these without translating again, if they reach its passes.
  void name_weights(const Node& node, Inputs& inputs) {
    static const Names takers{"Conv",
                              "ConvTranspose",
                              "InstanceNormalization",
                              "GroupNormalization",
                              "LayerNormalization",
                              "Add",
                              "Mul"};
    if (std::ranges::count(takers, node.op) == 0) return;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const std::string& name = node.inputs[i];
      std::optional<Value>& input = inputs[i];
      auto* const constant = input ? std::get_if<Constant>(&*input) : nullptr;
      if (constant != nullptr && is_real(constant->kind()) && demands_[name].reads == 1 &&
          model_.body.initializers.contains(name)) {
        constant->set_name(name);
      }
    }
  }

  /// The results are at least as exact as `least`.
  Values translated(Builder& builder, const Node& node, const Inputs& inputs, Exactness least) {
    builder.set_name(node.name);
    Call call(builder, model_.opset, node, inputs,
              [this](const Body& branch) { return run(branch); });
    find_operator(node.op)->translate(call);
    Values results = call.outputs();
    for (std::size_t i = 0; i < std::min(results.size(), node.outputs.size()); ++i) {
      if (auto* result = std::get_if<Variable>(&results[i])) {
        set_type(*result, i, call, std::max(least, demands_[node.outputs[i]].exactness));
      }
    }
    return results;
  }

  /// Nothing unless all inputs are constant. A result that is far larger than they are, such as a
  /// small tensor resized to the volume, is left to the network, which need not hold all of it.
  std::optional<Values> folded(const Node& node, const Inputs& inputs) {
    if (node.op == "If") return std::nullopt;  // its branches read more than its inputs
    std::int64_t most = 1 << 24;
    bool is_wide = builder_.type() == ElementType::float64;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const std::optional<Value>& input = inputs[i];
      if (!input) continue;
      if (!is_known(*input)) return std::nullopt;
      most = std::max(most, shape_of(*input).elements());
      is_wide = is_wide || (i == 0 && kind_of(*input) != Kind::float32);
    }
    Builder builder(allowance_, is_wide ? ElementType::float64 : ElementType::float32);
    Values results = translated(builder, node, inputs, Exactness::if_integer);
    for (std::size_t i = 0; i < std::min(results.size(), node.outputs.size()); ++i) {
      if (is_known(results[i])) continue;
      const Demand& demand = demands_[node.outputs[i]];
      const bool is_needed = demand.known || demand.exactness == Exactness::always;
      if (!is_needed && shape_of(results[i]).elements() > most) return std::nullopt;
      results[i] = evaluate(builder, std::get<Variable>(results[i]));
    }
    return results;
  }

  const Model& model_;
  std::set<std::string> apart_;
  std::map<std::string, Demand> demands_;
  Allowance allowance_;
  Builder builder_;
  Problems problems_;
  Shape voxels_;  ///< of the first input
  std::map<std::string, Value> values_;
};

Graph graph_or_advice(const Model& model, const std::map<std::string, TensorSpec>& inputs) {
  try {
    return graph_of(model, inputs);
  } catch (const Error& error) {
    const std::optional<NearestVoxels> nearest =
        error.argument() == model.file ? nearest_voxels(model, inputs) : std::nullopt;
    if (!nearest) throw;
    const Shape given = voxels_of(inputs.at(model.inputs.front().name).shape);
    if (nearest->above == given) throw;
    throw Error(model.file, "does not take the extents " + to_string(given) +
                                "; the nearest that it does are " +
                                (nearest->below ? to_string(*nearest->below) + " and " : "") +
                                to_string(nearest->above) +
                                ", and voxfuse run --pad pads and crops back; " + error.problem());
  }
}

/// Its initializers of floats.
std::vector<Graph::Port> weights_in(const Model& model) {
  std::vector<Graph::Port> weights;
  for (const auto& [name, tensor] : model.body.initializers) {
    const auto* constant = std::get_if<Constant>(&tensor);
    if (constant == nullptr || !is_real(constant->kind())) continue;
    const bool is_wide = constant->kind() == Kind::float64;
    const ElementType type = is_wide ? ElementType::float64 : ElementType::float32;
    weights.push_back({name, row_major(type, constant->shape())});
  }
  return weights;
}

}  // namespace

ElementType widest_type(const std::map<std::string, TensorSpec>& inputs) {
  const auto widest = std::ranges::max_element(
      inputs, {}, [](const auto& input) { return size_of(input.second.type); });
  return widest == inputs.end() ? ElementType::float32 : widest->second.type;
}

Graph graph_of(const Model& model, const std::map<std::string, TensorSpec>& inputs,
               const std::vector<std::string>& apart) {
  Shapes given;
  for (const auto& [name, spec] : inputs) given[name] = spec.shape;
  const Shapes shapes = input_shapes(model, given);
  const ElementType type = widest_type(inputs);
  Translator translator(model, elements_given(model, shapes), type, apart);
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

Graph translate(const Model& model, const std::map<std::string, TensorSpec>& inputs) {
  Graph graph = graph_or_advice(model, inputs);
  graph.set_remake(weights_in(model), [model, inputs](const std::map<std::string, Tensor>& replaced,
                                                      const Names& apart) {
    Model changed = model;
    for (const auto& [name, tensor] : replaced)
      changed.body.initializers.at(name) = Constant::of(tensor);
    return graph_of(changed, inputs, apart);
  });
  return graph;
}

}  // namespace voxfuse::io::detail::onnx
