// What exporters do with shapes and constants. None of it is left for the network to run.
#include <cmath>

#include "onnx/algebra.hpp"
#include "onnx/call.hpp"
#include "onnx/choices.hpp"
#include "onnx/model/operator.hpp"
#include "onnx/movement.hpp"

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
  const Constant& start = call.constant(0);
  const Constant& step = call.constant(2);
  if (start.size() != 1 || call.constant(1).size() != 1 || step.size() != 1) {
    refuse("each of its inputs must be one number");
  }
  const bool of_reals = is_real(start.kind());
  const auto wide = [&](const Constant& x) {
    return call.builder.converted(x, of_reals ? Kind::float64 : Kind::int64).reshaped({});
  };
  const Value span = subtract(call.builder, wide(call.constant(1)), wide(start));
  const double count = std::max(std::ceil(std::get<Constant>(span).real(0) / step.real(0)), 0.0);
  if (!(count < static_cast<double>(most_elements))) refuse("the range has no end");
  Constant range = call.builder.allocate(Kind::int64, {static_cast<std::int64_t>(count)});
  for (std::int64_t i = 0; i < range.size(); ++i) range.set_whole(i, i);
  const Value values = add(call.builder, multiply(call.builder, range, wide(step)), wide(start));
  call.give(call.builder.converted(std::get<Constant>(values), start.kind()));
}

/// The caller's Views decide a network's element type, so a cast of a variable changes no value.
Value cast(Builder& builder, const Value& x, Kind kind) {
  if (const auto* constant = std::get_if<Constant>(&x)) return builder.converted(*constant, kind);
  const bool tests = kind == Kind::boolean && kind_of(x) != kind;
  Variable result = builder.variable(tests ? is_nonzero(builder, x) : x);
  result.kind = kind;
  return result;
}

void translate_cast(Call& call) {
  const std::optional<Kind> kind = kind_of(call.integer("to"));
  if (!kind) refuse("attribute to names no type of numbers");
  call.give(cast(call.builder, call.input(0), *kind));
}

void translate_cast_like(Call& call) {
  call.give(cast(call.builder, call.input(0), kind_of(call.input(1))));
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
      {"Range", "ccc", translate_range, {"stash_type"}},
      {"Shape", "s", translate_shape, {"start", "end"}},
      {"Size", "s", translate_size},
  };
}

}  // namespace voxfuse::io::detail::onnx
