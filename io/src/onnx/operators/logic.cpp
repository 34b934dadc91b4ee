// Comparisons, and what is done with their masks.
#include <cmath>

#include "onnx/algebra.hpp"
#include "onnx/call.hpp"
#include "onnx/choices.hpp"
#include "onnx/model/operator.hpp"

namespace voxfuse::io::detail::onnx {
namespace {

using Relation = Value (*)(Builder&, const Value&, const Value&);

Operator relation(const char* op, Relation test) {
  return {op, "vv",
          [test](Call& call) { call.give(test(call.builder, call.input(0), call.input(1))); }};
}

template <Relation Test>
Value mirrored(Builder& builder, const Value& first, const Value& second) {
  return Test(builder, second, first);
}

void translate_where(Call& call) {
  call.give(choose(call.builder, call.input(0), call.input(1), call.input(2)));
}

void translate_is_infinite(Call& call) {
  Builder& builder = call.builder;
  const Value& x = call.input(0);
  const bool positive = call.integer("detect_positive", 1) != 0;
  const bool negative = call.integer("detect_negative", 1) != 0;
  if (!positive && !negative) return call.give(is_greater(builder, x, number(HUGE_VAL)));
  call.give(is_equal(builder, positive && negative ? activation(builder, x, "abs") : x,
                     number(positive ? HUGE_VAL : -HUGE_VAL)));
}

void translate_sign(Call& call) {
  Builder& builder = call.builder;
  const Value& x = call.input(0);
  if (const auto* constant = std::get_if<Constant>(&x)) {
    return call.give(fold(builder, *constant, [](double value) {
      return value > 0 || value < 0 ? std::copysign(1.0, value) : value;
    }));
  }
  call.give(compute(builder, Function::sign, {x}));
}

}  // namespace

Operators logic_operators() {
  return {
      relation("And", multiply),
      relation("Equal", is_equal),
      relation("Greater", is_greater),
      relation("GreaterOrEqual", is_at_least),
      relation("Less", mirrored<is_greater>),
      relation("LessOrEqual", mirrored<is_at_least>),
      relation("Or", greatest),
      relation("Xor", differs),
      {"IsInf", "v", translate_is_infinite, {"detect_negative", "detect_positive"}},
      {"IsNaN", "v", [](Call& call) { call.give(is_nan(call.builder, call.input(0))); }},
      {"Not", "v", [](Call& call) { call.give(negated(call.builder, call.input(0))); }},
      {"Sign", "v", translate_sign},
      {"Where", "vvv", translate_where},
  };
}

}  // namespace voxfuse::io::detail::onnx
