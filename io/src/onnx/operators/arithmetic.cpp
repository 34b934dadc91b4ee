// Arithmetic of two or more tensors, element by element.
#include <cmath>

#include "onnx/algebra.hpp"
#include "onnx/call.hpp"
#include "onnx/choices.hpp"
#include "onnx/model/operator.hpp"
#include "onnx/movement.hpp"

namespace voxfuse::io::detail::onnx {
namespace {

using Operation = Value (*)(Builder&, const Value&, const Value&);

Operator of_two(const char* op, Operation operation) {
  return {op, "vv", [operation](Call& call) {
            call.give(respelt(call.builder, operation(call.builder, call.input(0), call.input(1))));
          }};
}

Value of_all(Call& call, Operation operation) {
  const Values terms = call.inputs();
  Value result = terms.front();
  for (std::size_t i = 1; i < terms.size(); ++i) result = operation(call.builder, result, terms[i]);
  return result;
}

void translate_mean(Call& call) {
  const auto count = static_cast<double>(call.inputs().size());
  call.give(divide(call.builder, of_all(call, add), number(count)));
}

Value power(Builder& builder, const Value& x, double exponent) {
  if (exponent < 0) return activation(builder, power(builder, x, -exponent), "reciprocal");
  if (exponent == 1) return x;
  if (exponent == 0.5) return activation(builder, x, "sqrt");
  if (exponent != std::floor(exponent)) {
    const Value logarithm = activation(builder, x, "log");
    return activation(builder, multiply(builder, logarithm, number(exponent)), "exp");
  }
  const Value root = power(builder, x, std::floor(exponent / 2));
  const Value square = multiply(builder, root, root);
  return std::fmod(exponent, 2) == 0 ? square : multiply(builder, square, x);
}

std::int64_t whole_power(std::int64_t base, std::int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  std::uint64_t result = 1;
  auto square = static_cast<std::uint64_t>(base);
  for (auto bits = static_cast<std::uint64_t>(exponent); bits != 0; bits >>= 1U, square *= square) {
    if ((bits & 1U) != 0) result *= square;
  }
  return static_cast<std::int64_t>(result);
}

void translate_pow(Call& call) {
  if (is_known(call.input(0)) && is_known(call.input(1))) {
    const Formula formula{[](double x, double y) { return std::pow(x, y); }, whole_power,
                          call.constant(0).kind()};
    return call.give(fold(call.builder, call.constant(0), call.constant(1), formula));
  }
  constexpr double largest = 1024;
  const double exponent = as_number(call.input(1)).value_or(0);
  if (exponent == 0 || !(std::abs(exponent) <= largest)) {
    return call.give(compute(call.builder, Function::pow, call.inputs()));
  }
  // As steps, which join a convolution.
  call.give(reshape(call.builder, power(call.builder, call.input(0), exponent),
                    broadcast(call.shape(), call.constant(1).shape())));
}

}  // namespace

Operators arithmetic_operators() {
  return {
      of_two("Add", add),
      of_two("Div", divide),
      of_two("Mul", multiply),
      of_two("Sub", subtract),
      {"Max", "v+", [](Call& call) { call.give(of_all(call, greatest)); }},
      {"Mean", "v+", translate_mean},
      {"Min", "v+", [](Call& call) { call.give(of_all(call, least)); }},
      {"Neg", "v", [](Call& call) { call.give(negative(call.builder, call.input(0))); }},
      {"Pow", "vv", translate_pow},
      {"Sum", "v+", [](Call& call) { call.give(of_all(call, add)); }},
  };
}

}  // namespace voxfuse::io::detail::onnx
