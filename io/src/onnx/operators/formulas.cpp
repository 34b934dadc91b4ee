// Functions of each element that no step has. Most are only for constants.
#include <cmath>

#include "onnx/algebra.hpp"
#include "onnx/call.hpp"
#include "onnx/model/operator.hpp"
#include "onnx/movement.hpp"

namespace voxfuse::io::detail::onnx {
namespace {

using OfWholes = std::int64_t (*)(std::int64_t, std::int64_t);

Operator folded(const char* op, double (*formula)(double)) {
  return {op, "c",
          [formula](Call& call) { call.give(fold(call.builder, call.constant(0), formula)); }};
}

Operator computed(const char* op, Function function, double (*formula)(double)) {
  return {op, "v", [function, formula](Call& call) {
            if (!is_known(call.input(0))) {
              return call.give(compute(call.builder, function, {call.input(0)}));
            }
            call.give(fold(call.builder, call.constant(0), formula));
          }};
}

void give_bits(Call& call, const Constant& other, OfWholes formula) {
  if (is_real(call.constant(0).kind()) || is_real(other.kind())) refuse("it takes only integers");
  call.give(fold(call.builder, call.constant(0), other, {nullptr, formula}));
}

Operator bitwise(const char* op, OfWholes formula) {
  return {op, "cc", [formula](Call& call) { give_bits(call, call.constant(1), formula); }};
}

template <bool Left>
std::int64_t shifted(std::int64_t bits, std::int64_t by) {
  if (by < 0 || by >= 64) return !Left && bits < 0 ? -1 : 0;
  return Left ? static_cast<std::int64_t>(static_cast<std::uint64_t>(bits) << by) : bits >> by;
}

void translate_bit_shift(Call& call) {
  give_bits(call, call.constant(1),
            call.text("direction", "") == "LEFT" ? shifted<true> : shifted<false>);
}

void translate_bitwise_not(Call& call) {
  give_bits(call, call.constant(0), [](std::int64_t x, std::int64_t) { return ~x; });
}

/// With the sign of the dividend, as in C, or else with that of the divisor, as in Python.
template <bool AsInC, class T>
T modulo(T left, T right) {
  T rest = 0;
  if constexpr (std::is_floating_point_v<T>) {
    rest = std::fmod(left, right);
  } else {
    if (right == 0) refuse("it divides an integer by 0");
    if (right != -1) rest = left % right;
  }
  return !AsInC && rest != 0 && (rest < 0) != (right < 0) ? rest + right : rest;
}

void translate_mod(Call& call) {
  const bool as_in_c = call.integer("fmod", 0) != 0;
  if (!is_known(call.input(0)) || !is_known(call.input(1))) {
    return call.give(
        compute(call.builder, as_in_c ? Function::fmod : Function::remainder, call.inputs()));
  }
  const Formula formula = as_in_c ? Formula{modulo<true, double>, modulo<true, std::int64_t>}
                                  : Formula{modulo<false, double>, modulo<false, std::int64_t>};
  call.give(fold(call.builder, call.constant(0), call.constant(1), formula));
}

/// A scale or a zero point, for the whole first input or for each position along its axis.
Value quantization_parameter(const Call& call, std::size_t index) {
  if (!call.has_input(index)) return number(0);
  const Constant& given = call.constant(index);
  Shape shape = with_rank({}, call.shape().size());
  if (given.size() != 1) shape[call.axis(1)] = call.shape()[call.axis(1)];
  return reshape(call.builder, given, shape);
}

void translate_dequantize(Call& call) {
  Builder& builder = call.builder;
  const Value centred = subtract(builder, builder.converted(call.constant(0), Kind::float64),
                                 quantization_parameter(call, 2));
  const Value scaled = multiply(builder, centred, quantization_parameter(call, 1));
  call.give(builder.converted(std::get<Constant>(scaled), Kind::float32));
}

void translate_quantize(Call& call) {
  Builder& builder = call.builder;
  const Kind kind = call.has_input(2) ? call.constant(2).kind() : Kind::uint8;
  const Value scaled = divide(builder, call.constant(0), quantization_parameter(call, 1));
  const Constant rounded =
      fold(builder, std::get<Constant>(scaled), [](double x) { return std::nearbyint(x); });
  const Value shifted = add(builder, rounded, quantization_parameter(call, 2));
  const Value clamped = clamp(builder, shifted, range_of(kind).low, range_of(kind).high);
  call.give(builder.converted(std::get<Constant>(clamped), kind));
}

}  // namespace

Operators formula_operators() {
  const std::vector<AttributeRule> of_quantization{"axis", one_of("block_size", {"0"}), "saturate"};
  return {
      {"BitShift", "cc", translate_bit_shift, {one_of("direction", {"LEFT", "RIGHT"})}},
      {"BitwiseNot", "c", translate_bitwise_not},
      {"DequantizeLinear", "ccc", translate_dequantize, of_quantization},
      {"Mod", "vv", translate_mod, {"fmod"}},
      {"QuantizeLinear", "ccc", translate_quantize, of_quantization},
      bitwise("BitwiseAnd", [](std::int64_t x, std::int64_t y) { return x & y; }),
      bitwise("BitwiseOr", [](std::int64_t x, std::int64_t y) { return x | y; }),
      bitwise("BitwiseXor", [](std::int64_t x, std::int64_t y) { return x ^ y; }),
      folded("Acos", [](double x) { return std::acos(x); }),
      folded("Acosh", [](double x) { return std::acosh(x); }),
      folded("Asin", [](double x) { return std::asin(x); }),
      folded("Asinh", [](double x) { return std::asinh(x); }),
      computed("Atan", Function::atan, [](double x) { return std::atan(x); }),
      folded("Atanh", [](double x) { return std::atanh(x); }),
      computed("Ceil", Function::ceil, [](double x) { return std::ceil(x); }),
      computed("Cos", Function::cos, [](double x) { return std::cos(x); }),
      folded("Cosh", [](double x) { return std::cosh(x); }),
      computed("Floor", Function::floor, [](double x) { return std::floor(x); }),
      computed("Round", Function::round, [](double x) { return std::nearbyint(x); }),
      computed("Sin", Function::sin, [](double x) { return std::sin(x); }),
      folded("Sinh", [](double x) { return std::sinh(x); }),
      computed("Tan", Function::tan, [](double x) { return std::tan(x); }),
  };
}

}  // namespace voxfuse::io::detail::onnx
