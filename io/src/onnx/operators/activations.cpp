// Functions of one tensor, element by element.
#include <cmath>
#include <numbers>

#include "onnx/algebra.hpp"
#include "onnx/call.hpp"
#include "onnx/choices.hpp"
#include "onnx/model/operator.hpp"

namespace voxfuse::io::detail::onnx {
namespace {

/// An operator that is one of `activation_names()`.
Operator plain_activation(const char* op, const char* name) {
  return {op, "v",
          [name](Call& call) { call.give(activation(call.builder, call.input(0), name)); }};
}

void translate_leaky_relu(Call& call) {
  call.give(prelu(call.builder, call.input(0), number(call.real("alpha", 0.01F))));
}

void translate_prelu(Call& call) {
  if (broadcast(call.shape(), shape_of(call.input(1))) != call.shape()) {
    refuse("the slope's shape " + to_string(shape_of(call.input(1))) + " exceeds the input's");
  }
  call.give(prelu(call.builder, call.input(0), call.input(1)));
}

void translate_elu(Call& call) {
  call.give(call.builder.pointwise(call.input(0), Tail{}.elu(call.real("alpha", 1))));
}

void translate_selu(Call& call) {
  const Tail steps =
      Tail{}.elu(call.real("alpha", 1.67326324F)).multiply(call.real("gamma", 1.05070099F));
  call.give(call.builder.pointwise(call.input(0), steps));
}

void translate_celu(Call& call) {
  const double alpha = call.real("alpha", 1);
  if (!(alpha > 0)) refuse("attribute alpha must be positive");
  call.give(call.builder.pointwise(call.input(0), Tail{}.divide(alpha).elu().multiply(alpha)));
}

void translate_hard_sigmoid(Call& call) {
  Builder& builder = call.builder;
  const Value scaled = multiply(builder, call.input(0), number(call.real("alpha", 0.2F)));
  call.give(clamp(builder, add(builder, scaled, number(call.real("beta", 0.5))), 0, 1));
}

Value gated(Builder& builder, const Value& x, const Value& gate) {
  return multiply(builder, activation(builder, gate, "sigmoid"), x);
}

void translate_swish(Call& call) {
  const Value& x = call.input(0);
  const double alpha = call.real("alpha", 1);
  call.give(alpha == 1 ? activation(call.builder, x, "silu")
                       : gated(call.builder, x, multiply(call.builder, x, number(alpha))));
}

void translate_gelu(Call& call) {
  Builder& builder = call.builder;
  const Value& x = call.input(0);
  if (call.text("approximate", "none") == "none") return call.give(activation(builder, x, "gelu"));
  // (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel for a negative u.
  const double slope = 2 * std::sqrt(2 / std::numbers::pi);
  const Value curve = multiply(builder, multiply(builder, x, x), number(0.044715 * slope));
  call.give(gated(builder, x, multiply(builder, add(builder, curve, number(slope)), x)));
}

void translate_clip(Call& call) {
  call.give(clamp(call.builder, call.input(0), call.scalar("min", 1, -HUGE_VAL),
                  call.scalar("max", 2, HUGE_VAL)));
}

void translate_thresholded_relu(Call& call) {
  const Value passes = is_greater(call.builder, call.input(0), number(call.real("alpha", 1)));
  call.give(choose(call.builder, passes, call.input(0), number(0)));
}

void translate_dropout(Call& call) {
  if (call.scalar(2, 0) != 0 && call.scalar(1, 0.5) != 0) {
    refuse("training mode is not supported; export the network after eval()");
  }
  call.give(call.input(0));
}

}  // namespace

Operators activation_operators() {
  return {
      plain_activation("Abs", "abs"),
      plain_activation("Erf", "erf"),
      plain_activation("Exp", "exp"),
      plain_activation("HardSwish", "hardswish"),
      plain_activation("Log", "log"),
      plain_activation("Mish", "mish"),
      plain_activation("Reciprocal", "reciprocal"),
      plain_activation("Relu", "relu"),
      plain_activation("Sigmoid", "sigmoid"),
      plain_activation("Softplus", "softplus"),
      plain_activation("Softsign", "softsign"),
      plain_activation("Sqrt", "sqrt"),
      plain_activation("Tanh", "tanh"),
      {"Celu", "v", translate_celu, {"alpha"}},
      {"Clip", "vcc", translate_clip, {"min", "max"}},
      {"Dropout", "vcc", translate_dropout, {"ratio", "seed"}},
      {"Elu", "v", translate_elu, {"alpha"}},
      {"Gelu", "v", translate_gelu, {one_of("approximate", {"none", "tanh"})}},
      {"HardSigmoid", "v", translate_hard_sigmoid, {"alpha", "beta"}},
      {"LeakyRelu", "v", translate_leaky_relu, {"alpha"}},
      {"PRelu", "vv", translate_prelu},
      {"Selu", "v", translate_selu, {"alpha", "gamma"}},
      {"Swish", "v", translate_swish, {"alpha"}},
      {"ThresholdedRelu", "v", translate_thresholded_relu, {"alpha"}},
  };
}

}  // namespace voxfuse::io::detail::onnx
