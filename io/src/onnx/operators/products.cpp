// Matrix products: those of a network's head, and any of constants.
#include "onnx/algebra.hpp"
#include "onnx/call.hpp"
#include "onnx/model/operator.hpp"
#include "onnx/movement.hpp"

namespace voxfuse::io::detail::onnx {
namespace {

/// Over the last axis. `weight` is (out, in).
Value linear(Builder& builder, const Value& x, const Constant& weight) {
  if (shape_of(x).empty() || shape_of(x)[shape_of(x).size() - 1] != weight.shape()[1]) {
    refuse("its second factor has " + std::to_string(weight.shape()[1]) +
           " rows, which do not suit a first one of shape " + to_string(shape_of(x)));
  }
  if (Shape shape = shape_of(x); shape.size() > most_step_axes) {
    const std::size_t last = shape.size() - 1;
    const Value rows = reshape(builder, x, few_axes_around(shape, last).shape);
    shape[last] = weight.shape()[0];
    return reshape(builder, linear(builder, rows, weight), shape);
  }
  const AxisList order = pending_order(x);
  if (order.size() < 3 || order.back() != 1) {
    return builder.adopt(builder.graph().linear(builder.settled(x), builder.tensor(weight)));
  }
  // The channels were moved to the end for it, and can stay where they are.
  const Conv3d pointwise{
      .weight = builder.tensor(weight.reshaped({weight.shape()[0], weight.shape()[1], 1, 1, 1}))};
  const Graph::Value source = builder.settled(transpose(builder, x, inverse(order)));
  return transpose(builder, builder.adopt(builder.graph().convolve(source, pointwise)), order);
}

Value matrix(const Call& call, std::size_t index, bool transposed) {
  const Value& given = call.input(index);
  if (shape_of(given).size() != 2) {
    refuse("input " + std::to_string(index + 1) + " has shape " + to_string(shape_of(given)) +
           "; it must be a matrix");
  }
  return transposed ? transpose(call.builder, given, {1, 0}) : given;
}

Constant weight_matrix(const Call& call, bool transposed) {
  const Value weight = matrix(call, 1, transposed);
  if (!std::holds_alternative<Constant>(weight)) refuse("input 2 is not known on loading");
  return std::get<Constant>(weight);
}

void translate_matmul(Call& call) {
  Builder& builder = call.builder;
  const Constant& weight = call.constant(1);
  const std::size_t rank = weight.shape().size();
  if (is_known(call.input(0)) && (rank > 2 || holds_wholes(weight))) {
    const bool has_rows = call.shape().size() > 1;
    const std::string equation = std::string(has_rows ? "...ij," : "j,") +
                                 (rank > 1 ? "...jk->..." : "j->...") + (has_rows ? "i" : "") +
                                 (rank > 1 ? "k" : "");
    return call.give(einsum(builder, equation, {call.constant(0), weight}));
  }
  if (rank != 1) return call.give(linear(builder, call.input(0), weight_matrix(call, true)));
  const Value column = linear(builder, call.input(0), weight.reshaped({1, weight.size()}));
  call.give(reshape(builder, column, without_axes(call.shape(), {call.shape().size() - 1})));
}

void translate_einsum(Call& call) {
  std::vector<Constant> factors{call.constant(0)};
  for (std::size_t i = 1; i < call.input_count(); ++i) factors.push_back(call.constant(i));
  call.give(einsum(call.builder, call.text("equation", ""), factors));
}

void translate_gemm(Call& call) {
  Builder& builder = call.builder;
  const auto scaled = [&](const Value& value, const char* factor) {
    return call.real(factor, 1) == 1 ? value
                                     : multiply(builder, value, number(call.real(factor, 1)));
  };
  const Value result = scaled(linear(builder, matrix(call, 0, call.integer("transA", 0) != 0),
                                     weight_matrix(call, call.integer("transB", 0) == 0)),
                              "alpha");
  call.give(call.has_input(2) ? add(builder, result, scaled(call.input(2), "beta")) : result);
}

}  // namespace

Operators product_operators() {
  return {
      {"Einsum", "c+", translate_einsum, {"equation"}},
      {"Gemm", "vcv", translate_gemm, {"alpha", "beta", "transA", "transB"}},
      {"MatMul", "vc", translate_matmul},
  };
}

}  // namespace voxfuse::io::detail::onnx
