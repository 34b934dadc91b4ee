#include "cases/case_graph.hpp"

#include <algorithm>
#include <voxfuse/error.hpp>

#include "common/pieces.hpp"

namespace voxfuse::io {
namespace detail {
namespace {

Graph::Value add_input(Graph& graph, const TensorSpec& input) {
  if (input.shape.size() < 3 || input.shape.size() > 5) {
    throw Error("input", "has shape " + to_string(input.shape) +
                             "; it must be (d, h, w), (c, d, h, w) or (n, c, d, h, w)");
  }
  return graph.input("input", row_major(input.type, with_rank(input.shape, 5)));
}

/// In the order of the value's axes.
bool lists_axes_in_order(const Fields& step) {
  return std::ranges::is_sorted(step.choices("over", axis_names()), {}, [](const auto& name) {
    return std::string_view("ncdhw").find(name);
  });
}

/// A layer norm's weight or bias, as it broadcasts against a value with these axes.
Shape spread_over(const OperandUse& use, const Shape& shape, const std::string& axes) {
  const Names over = use.step.choices("over", axis_names());
  Shape spread;
  std::size_t taken = 0;
  for (const char axis : axes) {
    const bool is_listed = contains(over, std::string(1, axis)) && taken < shape.size();
    spread.push_back(is_listed ? shape[taken++] : 1);
  }
  if (taken != shape.size() || taken != over.size()) {
    use.step.refuse(
        use.key, "has shape " + to_string(shape) + "; it must have the extents of " + join(over));
  }
  return spread;
}

}  // namespace

void add_layer(Graph& graph, Graph::Value x, const Case& layer) {
  try {
    x = graph.apply(x, layer.head);
  } catch (const Error& error) {
    if (error.argument() != "tail") throw;
    throw Error("head", error.problem());
  }
  if (x.shape().size() != 5) throw Error("head", "drops an axis; it must keep every one");
  graph.output("output", graph.convolve(x, layer.convolution, layer.tail));
}

bool may_be_graph_input(const CaseSpec& spec, const std::string& name) {
  if (name == "weight" || name == "bias") return false;
  return std::ranges::all_of(spec.operands, [&](const OperandUse& use) {
    return use.name != name || use.key == "by" ||
           (use.step.text("op") == "layer_norm" && lists_axes_in_order(use.step));
  });
}

CaseGraph make_case_graph(const CaseSpec& spec, const TensorSpec& input,
                          const std::map<std::string, Tensor>& constants,
                          const std::map<std::string, Shape>& variables) {
  CaseGraph result;
  const Graph::Value x = add_input(result.graph, input);
  std::map<std::string, Graph::Value> added;
  const auto variable = [&](const OperandUse& use,
                            const std::string& axes) -> std::optional<Operand> {
    if (use.name == "input") {
      if (use.key != "by") use.step.refuse_value(use.key, "another tensor than the input");
      return Operand(x);
    }
    if (!variables.contains(use.name)) return {};
    const Shape& stored = variables.at(use.name);
    const Shape shape =
        use.key == "by" ? with_rank(stored, axes.size()) : spread_over(use, stored, axes);
    const std::string port = use.name + ' ' + to_string(shape);
    if (result.tensors.emplace(port, use.name).second) {
      added.emplace(port, result.graph.input(port, row_major(input.type, shape)));
    }
    return Operand(added.at(port));
  };
  add_layer(result.graph, x, make_case(spec, constants, variable));
  return result;
}

}  // namespace detail

Graph graph_of(const Case& layer, const TensorSpec& input) {
  Graph graph;
  detail::add_layer(graph, detail::add_input(graph, input), layer);
  return graph;
}

}  // namespace voxfuse::io
