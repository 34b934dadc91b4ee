// Problems that several tests start from.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <utility>

#include "core/reference/problem.hpp"
#include "core/reference/reference.hpp"

namespace voxfuse::test {

/// Small, with unequal odd extents, and such that every engine takes it.
inline Problem small_layer(Operator op, Steps tail = {}) {
  return {.op = op,
          .input = {2, op == Operator::none ? 6 : 3, 5, 7, 19},
          .out_channels = 6,
          .padding = 1,
          .tail = std::move(tail)};
}

/// Its result has odd extents and several tiles along each axis, whatever the stride.
inline Problem tiled_layer(Operator op, Steps tail, PerAxis stride = 1) {
  Problem problem{.op = op,
                  .input = {2, op == Operator::none ? 5 : 2, 9, 13, 37},
                  .out_channels = 5,
                  .stride = stride,
                  .padding = 1,
                  .tail = std::move(tail)};
  for (std::size_t axis = 0; axis < 3; ++axis) {
    std::int64_t& extent = problem.input[2 + axis];
    if (op == Operator::conv3d) extent = (extent - 1) * stride[axis] + 1;
    if (op == Operator::conv_transpose3d) extent = (extent - 1) / stride[axis] + 1;
  }
  return problem;
}

/// A convolution, times a multiplier, instance norm, clamp, times the multiplier, max over
/// channels.
inline Problem norm_max(Operator op, Extents input = {2, 3, 6, 9, 21}, std::int64_t channels = 16) {
  Problem problem{.op = op, .input = std::move(input), .out_channels = channels};
  problem.tail = {{.op = "multiply", .by = "multiplier"},
                  {.op = "instance_norm"},
                  {.op = "clamp", .min = -1, .max = 1},
                  {.op = "multiply", .by = "multiplier"},
                  {.op = "max", .over = "c"}};
  problem.operands["multiplier"] = {channels, 1, 1, 1};
  return problem;
}

/// A wide transposed convolution with a (3, 5, 5) kernel and no bias.
inline Problem transpose_355(Extents input, std::int64_t channels = 64) {
  return {.op = Operator::conv_transpose3d,
          .input = std::move(input),
          .out_channels = channels,
          .kernel = {3, 5, 5},
          .bias = false};
}

/// The values of `draw_tensors`, with the input times `factor`.
inline Tensors with_input_times(const Problem& problem, double factor) {
  Tensors tensors = draw_tensors(problem);
  for (double& x : tensors["input"].values) x = rounded(x * factor, problem.precision);
  return tensors;
}

/// The values of `draw_tensors`, with `value` in the middle and at the end of the last sample.
inline Tensors with_spoilt_voxels(const Problem& problem, double value) {
  Tensors tensors = draw_tensors(problem);
  const Extents& shape = problem.input;
  tensors["input"].at({shape[0] - 1, 0, shape[2] / 2, shape[3] / 2, shape[4] / 2}) = value;
  tensors["input"].values.back() = value;
  return tensors;
}

inline constexpr double infinity = std::numeric_limits<double>::infinity();
inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

inline Problem with_precision(Problem problem, Precision precision) {
  problem.precision = precision;
  return problem;
}

}  // namespace voxfuse::test
