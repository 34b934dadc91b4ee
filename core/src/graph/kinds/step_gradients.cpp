// The gradients of the steps in step.cpp. At a kink they are those of PyTorch's step of that name.
#include <map>
#include <numbers>

#include "graph/reverse.hpp"

namespace voxfuse::detail {
namespace {

Term gated(const Term& by, const Term& x, double slope) {
  return x.then(Step{.kind = StepKind::gate, .by = by.value(), .slope = slope});
}

Term gated(const Term& by, const Term& x, const Term& slope) {
  const Term negated = -slope;  // first, so that the other steps fuse
  const Term passed = gated(by, x, 0);
  return (passed - x) * negated + passed;
}

Term negative_part(const Term& x) { return x.then(Tail{}.clamp(std::nullopt, 0)); }

Term gelu_slope(const Term& x) {
  using std::numbers::inv_sqrtpi;
  using std::numbers::sqrt2;
  const Term density = (squared(x) * -0.5).then("exp") * x * (inv_sqrtpi / sqrt2);
  return (x * (1 / sqrt2)).then("erf") * 0.5 + 0.5 + density;
}

Term silu_slope(const Term& x) {
  const Term share = x.then("sigmoid");
  return ((1 - share) * x + 1) * share;
}

Term mish_slope(const Term& x) {
  const Term scale = x.then("sigmoid") * x;
  const Term share = x.then("softplus").then("tanh");
  return (1 - squared(share)) * scale + share;
}

Term hardswish_slope(const Term& x) {
  const Term is_below = computed(Function::greater, {x.number(3), x});
  return gated(x + 3, computed(Function::where, {is_below, x * (1.0 / 3) + 0.5, x.number(1)}), 0);
}

Term activation_gradient(Reverse& back, const std::string& name) {
  using Slope = Term (*)(const Term&);
  static const std::map<std::string, Slope> from_source{
      {"gelu", gelu_slope},
      {"silu", silu_slope},
      {"mish", mish_slope},
      {"hardswish", hardswish_slope},
      {"abs", [](const Term& x) { return computed(Function::sign, {x}); }},
      {"erf",
       [](const Term& x) { return (-squared(x)).then("exp") * (2 * std::numbers::inv_sqrtpi); }},
      {"softplus", [](const Term& x) { return x.then("sigmoid"); }},
      {"softsign", [](const Term& x) { return squared((x.then("abs") + 1).then("reciprocal")); }}};
  static const std::map<std::string, Slope> from_result{
      {"sigmoid", [](const Term& y) { return (1 - y) * y; }},
      {"tanh", [](const Term& y) { return 1 - squared(y); }},
      {"exp", [](const Term& y) { return y; }},
      {"reciprocal", [](const Term& y) { return -squared(y); }},
      {"sqrt", [](const Term& y) { return y.then("reciprocal") * 0.5; }}};
  const Term dy = back.gradient();
  if (from_source.contains(name)) return from_source.at(name)(back.source()) * dy;
  if (from_result.contains(name)) return from_result.at(name)(back.result()) * dy;
  if (name == "relu") return gated(back.result(), dy, 0);
  // A power may be spelt with a logarithm, and its gradient at 0 is no NaN.
  if (name == "log") return masked(dy / back.source(), dy);
  back.refuse(name);
}

/// The next layer needs the result anyway, and it has the source's sign.
Term leaky_gradient(Reverse& back, double slope) {
  return gated(slope >= 0 ? back.result() : back.source(), back.gradient(), slope);
}

void arithmetic_backward(Reverse& back, const Step& step) {
  const Term dy = back.gradient();
  const bool shifts = step.kind == StepKind::add || step.kind == StepKind::subtract;
  if (const auto* number = std::get_if<double>(&step.by.value())) {
    if (step.kind == StepKind::prelu) return back.give(0, leaky_gradient(back, *number));
    return back.give(0, shifts ? dy : dy.then(step));
  }
  const auto* const constant = std::get_if<Tensor>(&step.by.value());
  const auto scaled = [&] {
    if (step.kind == StepKind::prelu) return gated(back.source(), dy, back.operand());
    return step.kind == StepKind::divide ? dy / back.operand() : dy;
  };
  if (back.wants(0))
    back.give(0, scaled(),
              step.kind == StepKind::multiply ? back.operand() : std::optional<Term>());
  if (constant ? !back.wants(*constant) : !back.wants(1)) return;

  const Shape shape = constant ? back.operand().shape() : back.source_shape(1);
  const auto total = [&] {
    if (shifts) return back.summed(shape, dy);
    if (step.kind == StepKind::divide) return back.summed(shape, scaled(), back.result());
    const Term x = back.source();
    return back.summed(shape, dy, step.kind == StepKind::prelu ? negative_part(x) : x);
  };
  const bool turns = step.kind == StepKind::subtract || step.kind == StepKind::divide;
  const Term gradient = turns ? -total() : total();
  constant ? back.give(*constant, gradient) : back.give(1, gradient);
}

Term gradient_of_step(Reverse& back, const Step& step) {
  const Term dy = back.gradient();
  const Shape& source = back.source_shape();
  const auto summed_over_span = [&](const Term& x) { return x.then(Tail{}.sum(step.over, true)); };
  switch (step.kind) {
    case StepKind::activation:
      return activation_gradient(back, step.name);
    case StepKind::leaky_relu:
      return leaky_gradient(back, step.slope);
    case StepKind::elu:
      return gated(back.source(), negative_part(back.source()).then("exp") * dy, step.slope);
    case StepKind::gate:
      return gated(back.operand(), dy, step.slope);
    case StepKind::clamp: {
      const Term above = step.min ? gated(back.source() + -*step.min, dy, 0) : dy;
      return step.max ? gated(*step.max - back.source(), above, 0) : above;
    }
    case StepKind::sum:
      return dy.expanded(source);
    case StepKind::mean:
      return (dy *
              (static_cast<double>(dy.shape().elements()) / static_cast<double>(source.elements())))
          .expanded(source);
    case StepKind::max:
    case StepKind::min: {
      // From the source again, as the forward pass may have rounded otherwise. Ties share it.
      const Term wins = computed(Function::equal, {back.source(), back.source().then(step)});
      return wins * (dy / summed_over_span(wins));
    }
    case StepKind::logsumexp:
      return back.source().then(Tail{}.softmax(step.over)) * dy;
    case StepKind::softmax:
      return (dy - summed_over_span(dy * back.result())) * back.result();
    case StepKind::subtract_mean:
      return dy.then(step);
    default:
      back.refuse(name_of(step));
  }
}

}  // namespace

void step_backward(Reverse& back) {
  const Step& step = back.node().get<Step>();
  if (is_norm(step)) return norm_backward(back);
  if (is_pool(step)) return pool_backward(back);
  if (step.kind <= StepKind::divide || step.kind == StepKind::prelu)
    return arithmetic_backward(back, step);
  if (back.wants(0)) back.give(0, gradient_of_step(back, step));
}

}  // namespace voxfuse::detail
