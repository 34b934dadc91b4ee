// One node as its operator's function sees it. What is missing or of a wrong type is refused.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "onnx/builder.hpp"
#include "onnx/model/model.hpp"

namespace voxfuse::io::detail::onnx {

class Call {
 public:
  using RunBody = std::function<Values(const Body&)>;

  Call(Builder& graph_builder, std::int64_t model_opset, const Node& node,
       std::vector<std::optional<Value>> inputs, RunBody run);

  Builder& builder;
  const std::int64_t opset;

  [[nodiscard]] const std::string& op() const noexcept { return node_.op; }
  [[nodiscard]] std::size_t input_count() const noexcept { return inputs_.size(); }
  [[nodiscard]] bool has_input(std::size_t index) const;
  [[nodiscard]] const Value& input(std::size_t index) const;
  [[nodiscard]] Values inputs() const;
  [[nodiscard]] const Constant& constant(std::size_t index) const;
  /// A constant input with one element.
  [[nodiscard]] double scalar(std::size_t index, double otherwise) const;
  /// Of the first input.
  [[nodiscard]] const Shape& shape() const { return shape_of(input(0)); }

  /// Of its second input. An index that names no element would be lost, unless it can give NaN.
  void check_indices(std::int64_t extent) const;

  [[nodiscard]] bool has(const std::string& attribute) const;
  [[nodiscard]] const Constant& numbers(const std::string& attribute) const;
  /// Without `otherwise`, the attribute is required.
  [[nodiscard]] std::int64_t integer(const std::string& attribute,
                                     std::optional<std::int64_t> otherwise = {}) const;
  [[nodiscard]] double real(const std::string& attribute, double otherwise) const;
  [[nodiscard]] std::string text(const std::string& attribute, const std::string& otherwise) const;
  /// The attribute "axis", as a position in the first input.
  [[nodiscard]] std::size_t axis(std::optional<std::int64_t> otherwise = {}) const;
  /// A list that later opsets moved from an attribute to an input. Empty if there is neither.
  [[nodiscard]] Integers list(const std::string& attribute, std::size_t index) const;
  /// The same, where one is required.
  [[nodiscard]] const Constant& moved(const std::string& attribute, std::size_t index) const;
  /// Likewise for one number.
  [[nodiscard]] double scalar(const std::string& attribute, std::size_t index,
                              double otherwise) const;
  /// Translates the graph in an attribute.
  [[nodiscard]] Values run(const std::string& attribute) const;

  [[nodiscard]] std::size_t output_count() const noexcept { return node_.outputs.size(); }
  /// Sets the next output.
  void give(Value output) { outputs_.push_back(std::move(output)); }
  [[nodiscard]] const Values& outputs() const noexcept { return outputs_; }

 private:
  template <class T>
  [[nodiscard]] const T& attribute_as(const std::string& attribute, const char* type) const;

  const Node& node_;
  std::vector<std::optional<Value>> inputs_;
  RunBody run_;
  Values outputs_;
};

}  // namespace voxfuse::io::detail::onnx
