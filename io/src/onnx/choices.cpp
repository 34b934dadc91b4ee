#include "onnx/choices.hpp"

#include <algorithm>
#include <cmath>
#include <functional>

#include "onnx/algebra.hpp"
#include "onnx/movement.hpp"

namespace voxfuse::io::detail::onnx {
namespace {

Value whole_number(std::int64_t value) { return Constant::list({value}).reshaped({}); }

template <class Test>
Value compare(Builder& builder, Function function, const Value& left, const Value& right) {
  if (!is_known(left) || !is_known(right)) return compute(builder, function, {left, right});
  const Formula formula{[](double a, double b) { return Test()(a, b) ? 1.0 : 0.0; },
                        [](std::int64_t a, std::int64_t b) { return std::int64_t{Test()(a, b)}; },
                        Kind::boolean};
  return fold(builder, std::get<Constant>(left), std::get<Constant>(right), formula);
}

Constant choose_constants(Builder& builder, const Value& mask, const Value& yes, const Value& no) {
  const Shape shape = broadcast(shape_of(mask), broadcast(shape_of(yes), shape_of(no)));
  const auto filled = [&](const Value& x) { return std::get<Constant>(repeat(builder, x, shape)); };
  const Constant condition = filled(mask);
  const Constant if_set = filled(yes);
  const Constant if_clear = filled(no);
  Constant result = builder.allocate(if_set.kind(), shape);
  for (std::int64_t i = 0; i < result.size(); ++i) {
    result.set_from(i, condition.real(i) != 0 ? if_set : if_clear, i);
  }
  return result;
}

template <bool Greatest>
Value extreme(Builder& builder, const Value& left, const Value& right) {
  if (is_known(left) && is_known(right)) {
    const auto pick = [](auto a, auto b) {
      return (Greatest ? a < b : b < a) || std::isnan(b) ? b : a;
    };
    return fold(builder, std::get<Constant>(left), std::get<Constant>(right), {pick, pick});
  }
  if (is_known(left)) return extreme<Greatest>(builder, right, left);
  const Shape shape = broadcast(shape_of(left), shape_of(right));
  if (const std::optional<double> bound = as_number(right); bound && std::isfinite(*bound)) {
    return reshape(
        builder,
        Greatest ? clamp(builder, left, *bound, HUGE_VAL) : clamp(builder, left, -HUGE_VAL, *bound),
        shape);
  }
  return compute(builder, Greatest ? Function::maximum : Function::minimum, {left, right});
}

}  // namespace

Value is_greater(Builder& builder, const Value& left, const Value& right) {
  return compare<std::greater<>>(builder, Function::greater, left, right);
}

Value is_at_least(Builder& builder, const Value& left, const Value& right) {
  return compare<std::greater_equal<>>(builder, Function::greater_equal, left, right);
}

Value is_equal(Builder& builder, const Value& left, const Value& right) {
  return compare<std::equal_to<>>(builder, Function::equal, left, right);
}

Value differs(Builder& builder, const Value& left, const Value& right) {
  return compare<std::not_equal_to<>>(builder, Function::not_equal, left, right);
}

Value is_nan(Builder& builder, const Value& x) {
  return is_known(x) ? differs(builder, x, x) : compute(builder, Function::is_nan, {x});
}

Value is_nonzero(Builder& builder, const Value& x) { return differs(builder, x, whole_number(0)); }

Value negated(Builder& builder, const Value& mask) {
  return is_known(mask) ? is_equal(builder, mask, whole_number(0))
                        : subtract(builder, whole_number(1), mask);
}

Value choose(Builder& builder, const Value& mask, const Value& yes, const Value& no) {
  if (is_known(mask) && is_known(yes) && is_known(no)) {
    return choose_constants(builder, mask, yes, no);
  }
  return compute(builder, Function::where, {mask, yes, no});
}

Value greatest(Builder& builder, const Value& left, const Value& right) {
  return extreme<true>(builder, left, right);
}

Value least(Builder& builder, const Value& left, const Value& right) {
  return extreme<false>(builder, left, right);
}

}  // namespace voxfuse::io::detail::onnx
