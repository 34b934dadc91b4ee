#include "onnx/choices.hpp"

#include <algorithm>
#include <cmath>
#include <functional>

#include "onnx/algebra.hpp"
#include "onnx/movement.hpp"
#include "onnx/statistics.hpp"

namespace voxfuse::io::detail::onnx {
namespace {

Value whole_number(std::int64_t value) { return Constant::list({value}).reshaped({}); }

/// No step compares two tensors, so they become the two channels of one. One must be a variable.
Value as_two_channels(Builder& builder, const Value& first, const Value& second) {
  const Shape shape = broadcast(shape_of(first), shape_of(second));
  const Shape full = with_rank(shape, std::max<std::size_t>(shape.size(), 3));
  const std::size_t depth = full.size() - 3;
  const Shape one{elements_between(full, 0, depth), 1, full[depth], full[depth + 1],
                  full[depth + 2]};
  const auto channel = [&](const Value& side) {
    return reshape(builder, repeat(builder, side, shape), one);
  };
  // A number is padding, which spares a constant of the tensor's size.
  const std::optional<double> before = as_number(first);
  const std::optional<double> after = as_number(second);
  if (!before && !after) return concat(builder, {channel(first), channel(second)}, 1);
  const Pad how{.before = {0, before ? 1 : 0, 0, 0, 0},
                .after = {0, after ? 1 : 0, 0, 0, 0},
                .value = before.value_or(after.value_or(0))};
  return pad(builder, channel(before ? second : first), how);
}

/// As `is_greater`, but NaN is above all else. Unlike the sign of a difference, this is right for
/// two infinities, and cannot underflow.
Value is_above(Builder& builder, const Value& x, const Value& limit) {
  const Graph::Value both = builder.settled(as_two_channels(builder, limit, x));
  return reshape(builder, builder.adopt(builder.graph().argmax(both, 1)),
                 broadcast(shape_of(x), shape_of(limit)));
}

/// Clears the mask where `x` is NaN.
Value unless_nan(Builder& builder, const Value& mask, const Value& x) {
  const std::optional<double> given = as_number(x);
  if (holds_wholes(x) || (given && !std::isnan(*given))) return mask;
  return multiply(builder, mask, negated(builder, is_nan(builder, x)));
}

template <class Test>
Constant compare_constants(Builder& builder, const Value& left, const Value& right) {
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
  const Value both = as_two_channels(builder, left, right);
  return reshape(builder, reduce(builder, both, {1}, Greatest ? Reduction::max : Reduction::min),
                 shape);
}

}  // namespace

Value is_greater(Builder& builder, const Value& left, const Value& right) {
  if (is_known(left) && is_known(right)) {
    return compare_constants<std::greater<>>(builder, left, right);
  }
  return unless_nan(builder, is_above(builder, left, right), left);
}

Value is_at_least(Builder& builder, const Value& left, const Value& right) {
  if (is_known(left) && is_known(right)) {
    return compare_constants<std::greater_equal<>>(builder, left, right);
  }
  return unless_nan(builder, negated(builder, is_above(builder, right, left)), left);
}

Value is_equal(Builder& builder, const Value& left, const Value& right) {
  if (is_known(left) && is_known(right)) {
    return compare_constants<std::equal_to<>>(builder, left, right);
  }
  return multiply(builder, is_at_least(builder, left, right),
                  negated(builder, is_above(builder, left, right)));
}

Value is_nan(Builder& builder, const Value& x) {
  return is_known(x) ? compare_constants<std::not_equal_to<>>(builder, x, x)
                     : is_above(builder, x, number(HUGE_VAL));
}

Value is_nonzero(Builder& builder, const Value& x) {
  if (is_known(x)) return compare_constants<std::not_equal_to<>>(builder, x, whole_number(0));
  if (holds_wholes(x)) return clamp(builder, multiply(builder, x, x), 0, 1);
  return is_above(builder, activation(builder, x, "abs"), number(0));
}

Value negated(Builder& builder, const Value& mask) {
  return is_known(mask) ? compare_constants<std::equal_to<>>(builder, mask, whole_number(0))
                        : subtract(builder, whole_number(1), mask);
}

Value choose(Builder& builder, const Value& mask, const Value& yes, const Value& no) {
  if (is_known(mask) && is_known(yes) && is_known(no)) {
    return choose_constants(builder, mask, yes, no);
  }
  // A product with the mask would let NaN through, but a prelu ignores its slope where its argument
  // is positive. So this is -side where the mask is `wanted`, and 1 elsewhere.
  const auto factor = [&](const Value& side, bool wanted) {
    const double sign = wanted ? 1 : -1;
    const Value scaled = multiply(builder, builder.variable(mask), number(-2 * sign));
    return prelu(builder, add(builder, scaled, number(sign)), builder.variable(side));
  };
  const Value if_set = factor(yes, /*wanted=*/true);
  const Value if_clear = factor(no, /*wanted=*/false);
  return builder.pointwise(multiply(builder, if_set, if_clear), Tail{}.multiply(-1));
}

Value greatest(Builder& builder, const Value& left, const Value& right) {
  return extreme<true>(builder, left, right);
}

Value least(Builder& builder, const Value& left, const Value& right) {
  return extreme<false>(builder, left, right);
}

}  // namespace voxfuse::io::detail::onnx
