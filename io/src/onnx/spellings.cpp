#include "onnx/algebra.hpp"

#include <numbers>
#include <optional>

#include "onnx/statistics.hpp"

namespace voxfuse::io::detail::onnx {
namespace {

/// A formula in "x", a norm's "eps" and numbers. Other `op`s are those of an Origin.
struct Pattern {
  Pattern(double fixed) : op("number"), value(fixed) {}
  Pattern(std::string name, std::vector<Pattern> parts)
      : op(std::move(name)), operands(std::move(parts)) {}

  std::string op;
  std::vector<Pattern> operands;
  double value = 0;

  friend Pattern operator+(const Pattern& a, const Pattern& b) { return {"+", {a, b}}; }
  friend Pattern operator-(const Pattern& a, const Pattern& b) { return {"-", {a, b}}; }
  friend Pattern operator*(const Pattern& a, const Pattern& b) { return {"*", {a, b}}; }
  friend Pattern operator/(const Pattern& a, const Pattern& b) { return {"/", {a, b}}; }
};

Pattern of(const char* function, const Pattern& argument) {
  return {function, std::vector(1, argument)};
}

struct Spelling {
  std::string step;  ///< an activation, or "norm"
  Pattern pattern;
};

std::vector<Spelling> known_spellings() {
  const Pattern x("x", {});
  std::vector<Spelling> all{{"silu", x * of("sigmoid", x)},
                            {"mish", x * of("tanh", of("softplus", x))},
                            {"softsign", x / (of("abs", x) + 1)},
                            {"hardswish", x * Pattern("clamp", {x * (1. / 6) + 0.5, 0, 1})},
                            {"hardswish", x * Pattern("clamp", {x + 3, 0, 6}) / 6}};
  for (const Pattern& scaled : {x / std::numbers::sqrt2, x * (1 / std::numbers::sqrt2)}) {
    const Pattern gate = of("erf", scaled) + 1;
    for (const Pattern& gelu : {x * gate * 0.5, x * 0.5 * gate, x * (gate * 0.5), x * gate / 2}) {
      all.push_back({"gelu", gelu});
    }
  }
  const Pattern mean = of("mean", x);
  const Pattern centred = x - mean;
  for (const Pattern& variance : {of("mean", centred * centred), of("mean", x * x) - mean * mean}) {
    const Pattern deviation = of("sqrt", variance + Pattern("eps", {}));
    all.push_back({"norm", centred / deviation});
    all.push_back({"norm", centred * of("reciprocal", deviation)});
  }
  return all;
}

struct Bindings {
  std::optional<Variable> x;
  std::optional<AxisList> axes;  ///< of every mean
  double eps = 0;
};

/// Leaves the bindings as they were if the value does not match.
bool matches(const Builder& builder, const Pattern& pattern, const Value& value,
             Bindings& bindings) {
  if (pattern.op == "number") {
    const auto* constant = std::get_if<Constant>(&value);
    return constant != nullptr && constant->stands_for(pattern.value);
  }
  if (pattern.op == "eps") {
    const std::optional<double> given = as_number(value);
    if (given && *given > 0) bindings.eps = *given;
    return given && *given > 0;
  }
  if (pattern.op == "x") {
    const auto* variable = std::get_if<Variable>(&value);
    if (variable != nullptr && !bindings.x) bindings.x = *variable;
    return variable != nullptr && bindings.x == *variable;
  }
  const Origin* origin = builder.origin_of(value);
  if (origin == nullptr || origin->op != pattern.op) return false;
  const std::size_t count = pattern.operands.size();
  const std::size_t orders = pattern.op == "+" || pattern.op == "*" ? 2 : 1;
  for (std::size_t turn = 0; turn < orders; ++turn) {
    Bindings trial = bindings;
    if (pattern.op == "mean" && !trial.axes) trial.axes = origin->axes;
    bool all = pattern.op != "mean" || trial.axes == origin->axes;
    for (std::size_t i = 0; all && i < count; ++i) {
      all = matches(builder, pattern.operands[i], origin->operands[(i + turn) % count], trial);
    }
    if (all) {
      bindings = trial;
      return true;
    }
  }
  return false;
}

/// One step for `x - mean(x)` over all voxels, which then fuses. It may still be part of a norm.
std::optional<Value> centring(Builder& builder, const Value& result) {
  static const Pattern x("x", {});
  static const Pattern centred = x - of("mean", x);
  Bindings found;
  if (!matches(builder, centred, result, found) || !found.x || !found.axes) return std::nullopt;
  const std::size_t rank = found.x->shape.size();
  if (holds_wholes(*found.x) || rank < 3 || *found.axes != axes_between(2, rank))
    return std::nullopt;
  const auto step = [](const Axes& over) { return Tail{}.subtract_mean(over); };
  return builder.noted(along(builder, *found.x, *found.axes, step), *builder.origin_of(result));
}

}  // namespace

Value respelt(Builder& builder, const Value& result) {
  static const std::vector<Spelling> spellings = known_spellings();
  for (const Spelling& spelling : spellings) {
    Bindings found;
    if (!matches(builder, spelling.pattern, result, found)) continue;
    if (!found.x || found.x->shape != shape_of(result)) continue;
    return found.axes ? normalize(builder, *found.x, *found.axes, found.eps)
                      : activation(builder, *found.x, spelling.step);
  }
  return centring(builder, result).value_or(result);
}

}  // namespace voxfuse::io::detail::onnx
