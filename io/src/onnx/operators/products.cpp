// Matrix products.
#include "onnx/algebra.hpp"
#include "onnx/call.hpp"
#include "onnx/matrices.hpp"
#include "onnx/model/operator.hpp"
#include "onnx/movement.hpp"

namespace voxfuse::io::detail::onnx {
namespace {

Value matrix(const Call& call, std::size_t index, bool transposed) {
  const Value& given = call.input(index);
  if (shape_of(given).size() != 2) {
    refuse("input " + std::to_string(index + 1) + " has shape " + to_string(shape_of(given)) +
           "; it must be a matrix");
  }
  return transposed ? transpose(call.builder, given, {1, 0}) : given;
}

void translate_matmul(Call& call) { call.give(matmul(call.builder, call.input(0), call.input(1))); }

void translate_einsum(Call& call) {
  call.give(einsum(call.builder, call.text("equation", ""), call.inputs()));
}

void translate_gemm(Call& call) {
  Builder& builder = call.builder;
  const auto scaled = [&](const Value& value, const char* factor) {
    return call.real(factor, 1) == 1 ? value
                                     : multiply(builder, value, number(call.real(factor, 1)));
  };
  const Value left = matrix(call, 0, call.integer("transA", 0) != 0);
  const bool has_rows_out = call.integer("transB", 0) != 0;
  const Value right = matrix(call, 1, /*transposed=*/false);
  const Value result =
      scaled(has_rows_out && is_known(right) ? linear(builder, left, std::get<Constant>(right))
                                             : matmul(builder, left, matrix(call, 1, has_rows_out)),
             "alpha");
  call.give(call.has_input(2) ? add(builder, result, scaled(call.input(2), "beta")) : result);
}

}  // namespace

Operators product_operators() {
  return {
      {"Einsum", "v+", translate_einsum, {"equation"}},
      {"Gemm", "vvv", translate_gemm, {"alpha", "beta", "transA", "transB"}},
      {"MatMul", "vv", translate_matmul},
  };
}

}  // namespace voxfuse::io::detail::onnx
