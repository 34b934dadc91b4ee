// Arithmetic on values, element by element. Constants are folded; variables get steps.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "onnx/builder.hpp"

namespace voxfuse::io::detail::onnx {

/// Shapes broadcast. Integers are divided as in C.
[[nodiscard]] Value add(Builder& builder, const Value& left, const Value& right);
[[nodiscard]] Value subtract(Builder& builder, const Value& left, const Value& right);
[[nodiscard]] Value multiply(Builder& builder, const Value& left, const Value& right);
[[nodiscard]] Value divide(Builder& builder, const Value& left, const Value& right);
[[nodiscard]] Value negative(Builder& builder, const Value& x);
/// The slope must broadcast to the shape of `x`.
[[nodiscard]] Value prelu(Builder& builder, const Value& x, const Value& slope);

[[nodiscard]] inline Value number(double value) { return Constant::number(value); }
/// The value of a constant with one element.
[[nodiscard]] std::optional<double> as_number(const Value& value);

/// One of `activation_names()`. Those that arithmetic on shapes and weights needs are folded.
[[nodiscard]] Value activation(Builder& builder, const Value& x, const std::string& name);
[[nodiscard]] Value clamp(Builder& builder, const Value& x, double low, double high);

/// One pass, even for constants. Shapes broadcast.
[[nodiscard]] Value compute(Builder& builder, Function function, const Values& operands);

/// A function of two numbers. Without `of_wholes`, integers pass through doubles.
struct Formula {
  double (*of_reals)(double, double);
  std::int64_t (*of_wholes)(std::int64_t, std::int64_t) = nullptr;
  std::optional<Kind> kind{};  ///< of the result; by default the wider of the two
};

[[nodiscard]] Constant fold(Builder& builder, const Constant& left, const Constant& right,
                            const Formula& formula);
[[nodiscard]] Constant fold(Builder& builder, const Constant& x,
                            const std::function<double(double)>& formula);

/// For the activations and norms that exporters spell out in arithmetic.
/// The same value from one step, if `result` ends such a spelling. Otherwise `result` itself.
[[nodiscard]] Value respelt(Builder& builder, const Value& result);

}  // namespace voxfuse::io::detail::onnx
