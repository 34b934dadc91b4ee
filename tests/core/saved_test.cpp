// Saved values, which stay in registers if they are read soon.
#include "core/harness/check.hpp"
#include "core/harness/samples.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

TEST_CASE("A value that is read soon needs no memory", "[tails]") {
  const Problem problem = tiled_layer(GENERATE(Operator::conv3d, Operator::conv_transpose3d),
                                      {{.op = "multiply", .by = 2.0, .save = "x"},
                                       {.op = "hardswish"},
                                       {.op = "multiply", .by = "x"},
                                       {.op = "subtract", .by = "x"},
                                       {.op = "max_pool3d", .kernel_size = 2}});
  check_schedules(problem);
  check_fusion(problem, 1, {"multiply kept", "subtract kept"});
}

TEST_CASE("A value is saved at any place in a pass, and read at any distance", "[tails]") {
  const Operator op = GENERATE(Operator::conv3d, Operator::none);
  const bool after_norm = GENERATE(false, true);
  for (const int before : {0, 7, 8, 9, 10, 11, 12}) {
    for (const int between : {0, 1, 5, 6}) {
      Problem problem = small_layer(op, Steps(before, {.op = "leaky_relu", .negative_slope = 0.9}));
      problem.input[0] = 1;
      Steps& tail = problem.tail;
      if (after_norm) tail.insert(tail.begin() + before / 2, {.op = "instance_norm"});
      tail.push_back({.op = "tanh", .save = "x"});
      tail.insert(tail.end(), between, {.op = "sigmoid"});
      tail.push_back({.op = "multiply", .by = "x"});
      check(problem, both_intermediates());
    }
  }
}

TEST_CASE("A saved value outlives a line, another saved value and a wider operand", "[tails]") {
  const Step between = GENERATE(Step{.op = "softmax", .over = "c"}, Step{.op = "tanh", .save = "y"},
                                Step{.op = "add", .by = "wide"});
  Problem problem = small_layer(Operator::conv3d, {{.op = "relu", .save = "x"}, between});
  problem.input[0] = 1;
  problem.operands = {{"wide", {3, 1, 1, 1, 1}}};
  problem.tail.push_back({.op = "add", .by = "x"});
  if (!between.save.empty()) problem.tail.push_back({.op = "multiply", .by = "y"});
  check(problem);
}

TEST_CASE("A residual joins short and long sums, with and without phases", "[tails]") {
  const Precision precision = GENERATE(Precision::float32, Precision::float16, Precision::bfloat16);
  for (const int channels : {8, 40}) {
    for (const int stride : {1, 2}) {
      const Problem problem{
          .op = Operator::conv_transpose3d,
          .input = {1, channels, 2, 9, 21},
          .out_channels = 11,
          .stride = stride,
          .padding = 1,
          .precision = precision,
          .tail = {{.op = "subtract", .by = "skip", .save = "x"},
                   {.op = "silu"},
                   {.op = "multiply", .by = "x"}},
          .operands = {{"skip", {1, 11, stride + 1, 8 * stride + 1, 20 * stride + 1}}}};
      check(problem, {{.intermediate = Reuse::recompute},
                      {.intermediate = Reuse::recompute, .math = Math::tf32}});
    }
  }
}

}  // namespace
}  // namespace voxfuse::test
