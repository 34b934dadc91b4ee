// What exporters do with shapes and constants. None of it is left for the network to run.
#include <cmath>

#include "onnx/algebra.hpp"
#include "onnx/call.hpp"
#include "onnx/choices.hpp"
#include "onnx/movement.hpp"
#include "onnx/operator.hpp"

namespace voxfuse::io::detail::onnx {
namespace {

void translate_constant(Call& call) {
  for (const char* form : {"value_float", "value_floats", "value_int", "value_ints"}) {
    if (call.has(form)) return call.give(call.numbers(form));
  }
  call.give(call.numbers("value"));
}

void translate_constant_of_shape(Call& call) {
  const Constant value = call.has("value") ? call.numbers("value") : Constant(Kind::float32, {});
  if (value.size() != 1) refuse("attribute value must be one number");
  call.give(repeat(call.builder, value.reshaped({}), shape_from(call.constant(0).wholes())));
}

void translate_shape(Call& call) {
  const auto rank = static_cast<std::int64_t>(call.shape().size());
  const auto position = [&](const char* attribute, std::int64_t otherwise) {
    const std::int64_t given = std::clamp(call.integer(attribute, otherwise), -rank, rank);
    return call.shape().begin() + (given < 0 ? given + rank : given);
  };
  const auto* first = position("start", 0);
  call.give(Constant::list({first, std::max(first, position("end", rank))}));
}

void translate_size(Call& call) {
  call.give(Constant::list({call.shape().elements()}).reshaped({}));
}

void translate_range(Call& call) {
  const double start = call.scalar(0, 0);
  const double step = call.scalar(2, 0);
  const double count = std::max(std::ceil((call.scalar(1, NAN) - start) / step), 0.0);
  if (!(count < static_cast<double>(most_elements))) refuse("the range has no end");
  Constant range =
      call.builder.allocate(call.constant(0).kind(), {static_cast<std::int64_t>(count)});
  for (std::int64_t i = 0; i < range.size(); ++i) {
    range.set_real(i, start + static_cast<double>(i) * step);
  }
  call.give(range);
}

/// The caller's Views decide a network's element type, so a cast between floats does nothing.
Value cast(Builder& builder, const Value& x, Kind kind) {
  if (const auto* constant = std::get_if<Constant>(&x)) {
    if (constant->kind() == kind) return x;
    Constant result = builder.allocate(kind, constant->shape());
    for (std::int64_t i = 0; i < result.size(); ++i) result.set_from(i, *constant, i);
    return result;
  }
  if (kind == Kind::boolean) return is_nonzero(builder, x);
  Variable result = std::get<Variable>(x);
  if (kind == Kind::integer && !result.whole) {
    refuse("a cast to integers is supported only for constants, indices and masks");
  }
  result.whole = kind == Kind::integer;
  return result;
}

void translate_cast(Call& call) {
  const std::optional<Kind> kind = kind_of(call.integer("to"));
  if (!kind) refuse("attribute to names no type of numbers");
  call.give(cast(call.builder, call.input(0), *kind));
}

void translate_cast_like(Call& call) {
  const auto* model = std::get_if<Constant>(&call.input(1));
  const Kind of_variable = holds_wholes(call.input(1)) ? Kind::integer : Kind::float32;
  call.give(cast(call.builder, call.input(0), model != nullptr ? model->kind() : of_variable));
}

Operator folded(const char* op, double (*formula)(double)) {
  return {op, "c",
          [formula](Call& call) { call.give(fold(call.builder, call.constant(0), formula)); }};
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
  const Formula formula = call.integer("fmod", 0) != 0
                              ? Formula{modulo<true, double>, modulo<true, std::int64_t>}
                              : Formula{modulo<false, double>, modulo<false, std::int64_t>};
  call.give(fold(call.builder, call.constant(0), call.constant(1), formula));
}

void translate_if(Call& call) {
  if (call.constant(0).size() != 1) refuse("its condition must be one value");
  for (Value& output : call.run(call.scalar(0, 0) != 0 ? "then_branch" : "else_branch")) {
    call.give(std::move(output));
  }
}

}  // namespace

Operators constant_operators() {
  const AttributeRule to_numbers =
      one_of("to", {"1", "2", "3", "4", "5", "6", "7", "9", "10", "11", "12", "13", "16"});
  return {
      // The other two attributes concern one-byte floats alone.
      {"Cast", "v", translate_cast, {to_numbers, "saturate", "round_mode"}},
      {"CastLike", "vs", translate_cast_like, {"saturate", "round_mode"}},
      {"Constant",
       "",
       translate_constant,
       {"value", "value_float", "value_floats", "value_int", "value_ints"}},
      {"ConstantOfShape", "c", translate_constant_of_shape, {"value"}},
      {"If", "c", translate_if, {"then_branch", "else_branch"}, any_number},
      {"Mod", "cc", translate_mod, {"fmod"}},
      {"Range", "ccc", translate_range, {"stash_type"}},
      {"Shape", "s", translate_shape, {"start", "end"}},
      {"Size", "s", translate_size},
      folded("Ceil", [](double x) { return std::ceil(x); }),
      folded("Cos", [](double x) { return std::cos(x); }),
      folded("Floor", [](double x) { return std::floor(x); }),
      folded("Round", [](double x) { return std::nearbyint(x); }),
      folded("Sin", [](double x) { return std::sin(x); }),
  };
}

}  // namespace voxfuse::io::detail::onnx
