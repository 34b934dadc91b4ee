#include "onnx/matrices.hpp"

#include "onnx/movement.hpp"

namespace voxfuse::io::detail::onnx {
namespace {

Shape batch_of(const Shape& shape) { return spliced(shape, shape.size() - 2, shape.size(), {}); }
Shape matrix_of(const Shape& shape) { return spliced(shape, 0, shape.size() - 2, {}); }

Value batched_product(Builder& builder, const Value& left, const Value& right) {
  const Shape batch = broadcast(batch_of(shape_of(left)), batch_of(shape_of(right)));
  const auto factor = [&](const Value& x) {
    if (batch.size() + 2 <= most_step_axes) return builder.settled(x);
    const Shape matrix = matrix_of(shape_of(x));
    const Value all = repeat(builder, x, spliced(matrix, 0, 0, batch));
    return builder.settled(reshape(builder, all, spliced(matrix, 0, 0, {batch.elements()})));
  };
  const Graph::Value first = factor(left);
  const Variable result = builder.adopt(builder.graph().matmul(first, factor(right)));
  return reshape(builder, result, spliced(matrix_of(result.shape), 0, 0, batch));
}

}  // namespace

Value linear(Builder& builder, const Value& x, const Constant& weight) {
  Shape shape = shape_of(x);
  if (shape.empty() || shape[shape.size() - 1] != weight.shape()[1]) {
    refuse("its second factor has " + std::to_string(weight.shape()[1]) +
           " rows, which do not suit a first one of shape " + to_string(shape));
  }
  if (shape.size() > most_step_axes) {
    const std::size_t last = shape.size() - 1;
    const Value rows = reshape(builder, x, few_axes_around(shape, last).shape);
    shape[last] = weight.shape()[0];
    return reshape(builder, linear(builder, rows, weight), shape);
  }
  if (shape.size() < 3) {
    return builder.adopt(builder.graph().linear(builder.settled(x), builder.tensor(weight)));
  }
  // The features stay channels, so that a bias, an activation and a norm join the convolution.
  AxisList order = pending_order(x);
  if (order.empty() || order.back() != 1) {
    order = axes_between(1, shape.size());
    order.front() = 0;
    order.push_back(1);
  }
  const Conv3d pointwise{
      .weight = builder.tensor(weight.reshaped({weight.shape()[0], weight.shape()[1], 1, 1, 1}))};
  const Graph::Value source = builder.settled(transpose(builder, x, inverse(order)));
  return transpose(builder, builder.adopt(builder.graph().convolve(source, pointwise)), order);
}

Value matmul(Builder& builder, const Value& left, const Value& right) {
  const Shape& a = shape_of(left);
  const Shape& b = shape_of(right);
  if (a.empty() || b.empty()) refuse("a factor has no axes");
  if (b.size() == 1) {
    const Value column = matmul(builder, left, reshape(builder, right, {b[0], 1}));
    return reshape(builder, column, without_axes(shape_of(column), {shape_of(column).size() - 1}));
  }
  if (is_known(right) && b.size() == 2 && !(is_known(left) && holds_wholes(right))) {
    return linear(builder, left, std::get<Constant>(transpose(builder, right, {1, 0})));
  }
  if (a.size() == 1) {
    const Value row = matmul(builder, reshape(builder, left, {1, a[0]}), right);
    return reshape(builder, row, without_axes(shape_of(row), {shape_of(row).size() - 2}));
  }
  if (a[a.size() - 1] != b[b.size() - 2]) {
    refuse("its factors of shapes " + to_string(a) + " and " + to_string(b) + " do not suit");
  }
  if (is_known(left) && is_known(right)) return einsum(builder, "...ij,...jk", {left, right});
  return batched_product(builder, left, right);
}

}  // namespace voxfuse::io::detail::onnx
