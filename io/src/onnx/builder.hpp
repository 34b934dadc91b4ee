// The graph that a model becomes, and the values that stand for the model's tensors meanwhile.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>
#include <voxfuse/graph.hpp>

#include "onnx/model/allowance.hpp"
#include "onnx/model/constant.hpp"

namespace voxfuse::io::detail::onnx {

/// A tensor that varies with the network's inputs. Reshaping and transposing are put off, because
/// exporters wrap them around norms and softmaxes, which can run on the tensor as it is stored.
struct Variable {
  Graph::Value stored;
  int serial = 0;    ///< the same for all views of `stored`
  Shape shape;       ///< in the model
  AxisList order{};  ///< of a transposition that follows the reshaping; empty if there is none
  /// These two are set for the results of the model's nodes: see integers.hpp.
  Kind kind = Kind::float32;
  std::optional<Range> range{};  ///< if it is known to hold whole numbers

  bool operator==(const Variable& other) const {
    return serial == other.serial && shape == other.shape && order == other.order;
  }
};

using Value = std::variant<Constant, Variable>;
using Values = std::vector<Value>;

/// The most axes that the steps of a Tail take.
inline constexpr std::size_t most_step_axes = 5;

[[nodiscard]] const Shape& shape_of(const Value& value);
[[nodiscard]] Kind kind_of(const Value& value);
[[nodiscard]] inline bool holds_wholes(const Value& value) { return !is_real(kind_of(value)); }
[[nodiscard]] inline bool is_known(const Value& value) {
  return std::holds_alternative<Constant>(value);
}
/// The order that undoes a transposition.
[[nodiscard]] AxisList inverse(const AxisList& order);
/// The names that a Tail has for these axes.
[[nodiscard]] Axes named_axes(const AxisList& axes, std::size_t rank);

/// How a variable was computed, for recognising what exporters spell out.
struct Origin {
  std::string op;
  Values operands;
  AxisList axes{};
};

class Builder {
 public:
  /// `type` is that of the graph's inputs.
  Builder(Allowance& allowance, ElementType type) : allowance_(allowance), type_(type) {}

  [[nodiscard]] Allowance& allowance() noexcept { return allowance_; }
  [[nodiscard]] ElementType type() const noexcept { return type_; }
  [[nodiscard]] Graph& graph() noexcept { return graph_; }
  /// For the nodes that are added from now on.
  void set_name(std::string name) { name_ = std::move(name); }

  /// Takes over a node that was just added to the graph.
  [[nodiscard]] Variable adopt(const Graph::Value& value);
  /// In the graph, with the shape that it has in the model.
  [[nodiscard]] Graph::Value settled(const Value& value);
  /// A constant becomes a node.
  [[nodiscard]] Variable variable(const Value& value);
  [[nodiscard]] Tensor tensor(const Constant& constant);

  /// Steps that treat each element alike, and so need no reshaping.
  [[nodiscard]] Variable pointwise(const Value& x, const Tail& steps);

  /// A new constant of zeros.
  [[nodiscard]] Constant allocate(Kind kind, const Shape& shape);
  /// For a constant that `is_filled`.
  [[nodiscard]] Constant fill(const Constant& value, const Shape& shape);
  [[nodiscard]] Constant converted(const Constant& source, Kind kind);
  /// Element `i` is element `source_of(i)` of `source`.
  template <class SourceOf>
  [[nodiscard]] Constant rearranged(const Constant& source, const Shape& shape,
                                    const SourceOf& source_of) {
    if (source.is_filled()) return fill(source, shape);
    Constant result = allocate(source.kind(), shape);
    for (std::int64_t i = 0; i < result.size(); ++i) result.set_from(i, source, source_of(i));
    return result;
  }

  Variable noted(Variable result, Origin origin);
  /// Null unless the value was noted, in this very shape.
  [[nodiscard]] const Origin* origin_of(const Value& value) const;

 private:
  Allowance& allowance_;
  ElementType type_;
  Graph graph_;
  std::map<std::string, Tensor> weights_;
  std::string name_;
  int serials_ = 0;
  std::map<int, std::pair<Variable, Origin>> origins_;
};

/// Folds what has no formula on loading, such as a softmax or a convolution of weights.
/// Runs the builder's graph on the host. It has no input, and its type is float32 or float64.
[[nodiscard]] Constant evaluate(Builder& builder, const Variable& value);

}  // namespace voxfuse::io::detail::onnx
