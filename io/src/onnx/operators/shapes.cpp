// Operators that keep all elements, and change their shape or order.
#include <algorithm>

#include "onnx/call.hpp"
#include "onnx/model/operator.hpp"
#include "onnx/movement.hpp"

namespace voxfuse::io::detail::onnx {
namespace {

void give_reshaped(Call& call, const Shape& shape) {
  call.give(reshape(call.builder, call.input(0), shape));
}

/// The product of the other extents.
std::int64_t without_zeros(const Shape& shape) {
  std::int64_t all = 1;
  for (const std::int64_t extent : shape) all *= std::max<std::int64_t>(extent, 1);
  return all;
}

void translate_reshape(Call& call) {
  Integers extents = call.constant(1).wholes();
  if (call.integer("allowzero", 0) == 0) {
    for (std::size_t axis = 0; axis < std::min(extents.size(), call.shape().size()); ++axis) {
      if (extents[axis] == 0) extents[axis] = call.shape()[axis];
    }
  }
  if (const auto open = std::find(extents.begin(), extents.end(), -1); open != extents.end()) {
    *open = 1;
    // In an empty batch, it is what it would be for one sample.
    const bool is_empty = shape_from(extents).elements() == 0;
    *open = (is_empty ? without_zeros(call.shape()) : call.shape().elements()) /
            without_zeros(shape_from(extents));
  }
  give_reshaped(call, shape_from(extents));
}

void translate_flatten(Call& call) {
  const Shape& shape = call.shape();
  const bool after_last = call.integer("axis", 1) == static_cast<std::int64_t>(shape.size());
  const std::size_t axis = after_last ? shape.size() : call.axis(1);
  give_reshaped(call,
                {elements_between(shape, 0, axis), elements_between(shape, axis, shape.size())});
}

void translate_squeeze(Call& call) {
  const Shape& shape = call.shape();
  AxisList axes = axes_from(call.list("axes", 1), shape.size());
  if (axes.empty()) {
    axes = axes_between(0, shape.size());
    std::erase_if(axes, [&](std::size_t axis) { return shape[axis] != 1; });
  }
  give_reshaped(call, without_axes(shape, axes));
}

void translate_unsqueeze(Call& call) {
  const Integers given = call.list("axes", 1);
  Shape shape = with_rank({}, call.shape().size() + given.size());
  const AxisList axes = axes_from(given, shape.size());
  const std::int64_t* extent = call.shape().begin();
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (!has_axis(axes, axis)) shape[axis] = *extent++;
  }
  give_reshaped(call, shape);
}

void translate_transpose(Call& call) {
  const std::size_t rank = call.shape().size();
  AxisList order = axes_between(0, rank);
  std::reverse(order.begin(), order.end());
  if (call.has("perm")) order = axes_from(call.numbers("perm").wholes(), rank);
  if (order.size() != rank) refuse("attribute perm must name every axis");
  call.give(transpose(call.builder, call.input(0), order));
}

void translate_concat(Call& call) { call.give(concat(call.builder, call.inputs(), call.axis())); }

void translate_expand(Call& call) {
  const Shape shape = broadcast(call.shape(), shape_from(call.constant(1).wholes()));
  call.give(repeat(call.builder, call.input(0), shape));
}

void translate_tile(Call& call) {
  Integers extents = call.constant(1).wholes();
  if (extents.size() != call.shape().size()) refuse("it needs a count for every axis");
  std::transform(extents.begin(), extents.end(), call.shape().begin(), extents.begin(), product);
  call.give(repeat(call.builder, call.input(0), shape_from(extents)));
}

std::int64_t block_size(const Call& call) {
  const std::int64_t block = call.integer("blocksize");
  if (call.shape().size() != 4 || block < 1) refuse("it needs four axes and a positive blocksize");
  return block;
}

void give_shuffled(Call& call, const Integers& split, const AxisList& order,
                   const Integers& merged) {
  const Value blocks = reshape(call.builder, call.input(0), shape_from(split));
  call.give(reshape(call.builder, transpose(call.builder, blocks, order), shape_from(merged)));
}

void translate_depth_to_space(Call& call) {
  const std::int64_t block = block_size(call);
  const Shape& x = call.shape();
  const std::int64_t depth = x[1] / product(block, block);
  const Integers shape{x[0], depth, product(x[2], block), product(x[3], block)};
  if (call.text("mode", "DCR") == "DCR") {
    give_shuffled(call, {x[0], block, block, depth, x[2], x[3]}, {0, 3, 4, 1, 5, 2}, shape);
  } else {
    give_shuffled(call, {x[0], depth, block, block, x[2], x[3]}, {0, 1, 4, 2, 5, 3}, shape);
  }
}

void translate_space_to_depth(Call& call) {
  const std::int64_t block = block_size(call);
  const Shape& x = call.shape();
  const bool block_first = call.text("mode", "DCR") == "DCR";
  give_shuffled(call, {x[0], x[1], x[2] / block, block, x[3] / block, block},
                block_first ? AxisList{0, 3, 5, 1, 2, 4} : AxisList{0, 1, 3, 5, 2, 4},
                {x[0], product(x[1], product(block, block)), x[2] / block, x[3] / block});
}

}  // namespace

Operators shape_operators() {
  const std::vector<AttributeRule> of_blocks{"blocksize", one_of("mode", {"DCR", "CRD"})};
  return {
      {"Concat", "v+", translate_concat, {"axis"}},
      {"DepthToSpace", "v", translate_depth_to_space, of_blocks},
      {"Expand", "vc", translate_expand},
      {"Flatten", "v", translate_flatten, {"axis"}},
      {"Identity", "v", [](Call& call) { call.give(call.input(0)); }},
      {"Reshape", "vc", translate_reshape, {"allowzero"}},
      {"SpaceToDepth", "v", translate_space_to_depth, of_blocks},
      {"Squeeze", "vc", translate_squeeze, {"axes"}},
      {"Tile", "vc", translate_tile},
      {"Transpose", "v", translate_transpose, {"perm"}},
      {"Unsqueeze", "vc", translate_unsqueeze, {"axes"}},
  };
}

}  // namespace voxfuse::io::detail::onnx
