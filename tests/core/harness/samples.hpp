// Problems that several tests start from.
#pragma once

#include <utility>

#include "core/reference/problem.hpp"

namespace voxfuse::test {

/// Small, with unequal odd extents, and such that every engine takes it.
inline Problem small_layer(Operator op, Steps tail = {}) {
  return {.op = op,
          .input = {2, op == Operator::none ? 6 : 3, 5, 7, 19},
          .out_channels = 6,
          .padding = 1,
          .tail = std::move(tail)};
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

inline Problem with_precision(Problem problem, Precision precision) {
  problem.precision = precision;
  return problem;
}

}  // namespace voxfuse::test
