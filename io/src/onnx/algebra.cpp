#include "onnx/algebra.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "onnx/movement.hpp"

namespace voxfuse::io::detail::onnx {
namespace {

struct Binary {
  const char* name;
  Tail& (Tail::*step)(Operand);
  Formula formula;
  bool commutes = false;
};

template <class Operation>
Formula wrapping() {
  return {[](double left, double right) { return Operation()(left, right); },
          [](std::int64_t left, std::int64_t right) {
            return static_cast<std::int64_t>(
                Operation()(static_cast<std::uint64_t>(left), static_cast<std::uint64_t>(right)));
          }};
}

std::int64_t quotient(std::int64_t left, std::int64_t right) {
  if (right == 0) refuse("it divides an integer by 0");
  return right == -1 ? static_cast<std::int64_t>(-static_cast<std::uint64_t>(left)) : left / right;
}

/// One step, on two values of the same rank of which the first is a variable.
Value stepped(Builder& builder, const Binary& binary, const Value& x, const Value& y) {
  const Shape shape = broadcast(shape_of(x), shape_of(y));
  Tail tail;
  const auto* constant = std::get_if<Constant>(&y);
  if (constant != nullptr && shape == shape_of(x)) {
    if (const auto all = constant->uniform())
      return builder.pointwise(x, (tail.*binary.step)(*all));
  }
  if (const AxisList order = pending_order(x); !order.empty()) {
    const AxisList back = inverse(order);
    return transpose(
        builder, stepped(builder, binary, transpose(builder, x, back), transpose(builder, y, back)),
        order);
  }
  Integers classes;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const int broadcasts = (shape_of(x)[axis] == 1 ? 1 : 0) + (shape_of(y)[axis] == 1 ? 2 : 0);
    classes.push_back(axis > 0 && shape[axis] == 1 ? classes.back() : broadcasts);
  }
  if (joined(shape, classes).size() > most_step_axes) {  // they broadcast along alternate axes
    return stepped(builder, binary, repeat(builder, x, shape), repeat(builder, y, shape));
  }
  const auto with_few_axes = [&](const Value& value) {
    const Shape& given = shape_of(value);
    return reshape(builder, value,
                   given.size() > most_step_axes ? joined(given, classes) : with_rank(given, 1));
  };
  const Graph::Value left = builder.settled(with_few_axes(x));
  const Value right = with_few_axes(y);
  (tail.*binary.step)(constant != nullptr ? Operand(builder.tensor(std::get<Constant>(right)))
                                          : Operand(builder.settled(right)));
  return reshape(builder, builder.adopt(builder.graph().apply(left, tail)), shape);
}

Value combine(Builder& builder, const Binary& binary, const Value& left, const Value& right) {
  const auto* known_left = std::get_if<Constant>(&left);
  const auto* known_right = std::get_if<Constant>(&right);
  if (known_left != nullptr && known_right != nullptr) {
    return fold(builder, *known_left, *known_right, binary.formula);
  }
  const Shape shape = broadcast(shape_of(left), shape_of(right));
  // The step broadcasts by itself, so an Expand before it need not run.
  const auto operand = [&](const Value& value) {
    const Value source = unrepeated(builder, value);
    return reshape(builder, source, with_rank(shape_of(source), shape.size()));
  };
  Value x = operand(left);
  Value y = operand(right);
  const bool widens = known_right == nullptr && shape_of(x).elements() < shape_of(y).elements();
  if (binary.commutes && (known_left != nullptr || widens)) std::swap(x, y);
  const auto result = std::get<Variable>(stepped(builder, binary, builder.variable(x), y));
  return repeat(builder, builder.noted(result, {binary.name, {x, y}}), shape);
}

}  // namespace

Value add(Builder& builder, const Value& left, const Value& right) {
  return combine(builder, {"+", &Tail::add, wrapping<std::plus<>>(), true}, left, right);
}

Value multiply(Builder& builder, const Value& left, const Value& right) {
  return combine(builder, {"*", &Tail::multiply, wrapping<std::multiplies<>>(), true}, left, right);
}

Value negative(Builder& builder, const Value& x) {
  return multiply(builder, x, Constant::list({-1}, Kind::int8).reshaped({}));  // widens no type
}

Value subtract(Builder& builder, const Value& left, const Value& right) {
  if (std::holds_alternative<Constant>(left) && std::holds_alternative<Variable>(right)) {
    return add(builder, negative(builder, right), left);
  }
  return combine(builder, {"-", &Tail::subtract, wrapping<std::minus<>>()}, left, right);
}

Value divide(Builder& builder, const Value& left, const Value& right) {
  const bool folds =
      std::holds_alternative<Constant>(left) && std::holds_alternative<Constant>(right);
  if (!folds && as_number(left) == 1 && shape_of(left).size() <= shape_of(right).size()) {
    return activation(builder, right, "reciprocal");
  }
  const Formula formula{[](double above, double below) { return above / below; }, quotient};
  return combine(builder, {"/", &Tail::divide, formula}, left, right);
}

Value prelu(Builder& builder, const Value& x, const Value& slope) {
  const auto* constant = std::get_if<Constant>(&slope);
  if (const auto shared =
          constant != nullptr && !holds_wholes(x) ? constant->uniform() : std::nullopt) {
    return builder.pointwise(x, Tail{}.leaky_relu(*shared));  // which more engines fuse
  }
  const Formula formula{[](double value, double by) { return value < 0 ? value * by : value; },
                        [](std::int64_t value, std::int64_t by) {
                          return value < 0 ? wrapping<std::multiplies<>>().of_wholes(value, by)
                                           : value;
                        }};
  return combine(builder, {"prelu", &Tail::prelu, formula}, x, slope);
}

std::optional<double> as_number(const Value& value) {
  const auto* constant = std::get_if<Constant>(&value);
  if (constant == nullptr || constant->size() != 1) return std::nullopt;
  return constant->real(0);
}

Value activation(Builder& builder, const Value& x, const std::string& name) {
  static const std::map<std::string, double (*)(double)> formulas{
      {"abs", [](double value) { return std::abs(value); }},
      {"erf", [](double value) { return std::erf(value); }},
      {"exp", [](double value) { return std::exp(value); }},
      {"log", [](double value) { return std::log(value); }},
      {"reciprocal", [](double value) { return 1 / value; }},
      {"relu", [](double value) { return std::max(value, 0.0); }},
      {"sigmoid", [](double value) { return 1 / (1 + std::exp(-value)); }},
      {"sqrt", [](double value) { return std::sqrt(value); }},
      {"tanh", [](double value) { return std::tanh(value); }}};
  if (const auto* constant = std::get_if<Constant>(&x); constant && formulas.contains(name)) {
    return fold(builder, *constant, formulas.at(name));
  }
  const Value source = unrepeated(builder, x);
  const Variable result = builder.pointwise(source, Tail{}.activation(name));
  return repeat(builder, builder.noted(result, {name, {source}}), shape_of(x));
}

Value clamp(Builder& builder, const Value& x, double low, double high) {
  if (const auto* constant = std::get_if<Constant>(&x)) {
    return fold(builder, *constant,
                [&](double value) { return std::min(std::max(value, low), high); });
  }
  const auto bound = [](double side, double open) {
    return side == open ? std::nullopt : std::optional(side);
  };
  if (low == -HUGE_VAL && high == HUGE_VAL) return x;
  const Tail step = Tail{}.clamp(bound(std::min(low, high), -HUGE_VAL), bound(high, HUGE_VAL));
  return builder.noted(builder.pointwise(x, step), {"clamp", {x, number(low), number(high)}});
}

Value compute(Builder& builder, Function function, const Values& operands) {
  Shape shape;
  for (const Value& x : operands) shape = broadcast(shape, shape_of(x));
  const std::size_t rank = std::max<std::size_t>(shape.size(), 1);
  Values sources;
  AxisList order;
  for (const Value& x : operands) {
    const auto* constant = std::get_if<Constant>(&x);
    const bool is_number = constant != nullptr && constant->is_filled() && constant->size() > 0;
    const Value source = is_number ? constant->filling({}) : unrepeated(builder, x);
    sources.push_back(reshape(builder, source, with_rank(shape_of(source), rank)));
    if (order.empty()) order = pending_order(sources.back());
  }
  std::vector<Graph::Value> nodes;
  nodes.reserve(sources.size());
  for (const Value& x : sources)
    nodes.push_back(builder.settled(transpose(builder, x, inverse(order))));
  const Value result =
      transpose(builder, builder.adopt(builder.graph().compute(function, nodes)), order);
  return shape.empty() ? reshape(builder, result, shape) : repeat(builder, result, shape);
}

Constant fold(Builder& builder, const Constant& left, const Constant& right,
              const Formula& formula) {
  const Kind wider = std::max(left.kind(), right.kind());
  const Shape shape = broadcast(left.shape(), right.shape());
  const Shape left_strides = strides_of(with_rank(left.shape(), shape.size()));
  const Shape right_strides = strides_of(with_rank(right.shape(), shape.size()));
  const bool are_filled = left.is_filled() && right.is_filled();
  Constant result = builder.allocate(formula.kind.value_or(wider), are_filled ? Shape{} : shape);
  const auto place = [&](const Constant& x, const Shape& strides, std::int64_t i) {
    if (x.is_filled()) return std::int64_t{0};
    return x.size() == result.size() ? i : strided_offset(i, shape, strides);
  };
  for (std::int64_t i = 0; i < result.size(); ++i) {
    const std::int64_t in_left = place(left, left_strides, i);
    const std::int64_t in_right = place(right, right_strides, i);
    if (is_real(wider) || formula.of_wholes == nullptr) {
      result.set_real(i, formula.of_reals(left.real(in_left), right.real(in_right)));
    } else {
      result.set_whole(i, formula.of_wholes(left.whole(in_left), right.whole(in_right)));
    }
  }
  return are_filled ? builder.fill(result, shape) : result;
}

Constant fold(Builder& builder, const Constant& x, const std::function<double(double)>& formula) {
  Constant result = builder.allocate(x.kind(), x.is_filled() ? Shape{} : x.shape());
  for (std::int64_t i = 0; i < result.size(); ++i) {
    const double value = formula(x.real(i));
    if (!is_real(x.kind()) && std::abs(value) >= range_of(Kind::float64).high) {
      refuse("it is not supported on integers from 2^53 on");
    }
    result.set_real(i, value);
  }
  return x.is_filled() ? builder.fill(result, x.shape()) : result;
}

}  // namespace voxfuse::io::detail::onnx
