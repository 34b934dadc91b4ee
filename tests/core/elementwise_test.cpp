// The elementwise kernel, which runs where the layouts allow it.
#include <string>

#include "core/harness/check.hpp"
#include "core/harness/samples.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

std::string last_kernel(const Problem& problem, const Setup& setup) {
  const Tensors tensors = draw_tensors(problem);
  return host_plan(problem, tensors, setup)->execute(tensors).events.kernels.back();
}

Setup all_in(Layout layout) { return {.input = layout, .output = layout, .operands = layout}; }

Problem residual_norm(const Extents& shape, Precision precision) {
  return {.op = Operator::none,
          .input = shape,
          .precision = precision,
          .tail = {{.op = "instance_norm", .weight = "gain", .bias = "shift"},
                   {.op = "leaky_relu"},
                   {.op = "subtract", .by = "skip"},
                   {.op = "silu"},
                   {.op = "multiply", .by = "skip"},
                   {.op = "clamp", .max = 1}},
          .operands = {{"gain", {shape[1]}}, {"shift", {shape[1]}}, {"skip", shape}},
          .inputs = {"skip"}};
}

TEST_CASE("The pass after a norm takes rows of any length and alignment", "[elementwise]") {
  const Extents shape =
      GENERATE(Extents{2, 320, 4, 4, 4}, Extents{3, 5, 1, 3, 1}, Extents{2, 34, 3, 5, 7},
               Extents{3, 3, 9, 21, 23}, Extents{1, 1, 2, 3, 1031}, Extents{1, 131, 2, 9, 9});
  const Problem problem =
      residual_norm(shape, GENERATE(Precision::float32, Precision::float64, Precision::float16));
  for (const Layout layout : {Layout::right, Layout::channels_last}) {
    check(problem, {all_in(layout)});
    CHECK(last_kernel(problem, all_in(layout)) == "voxfuse::elementwise");
  }
}

TEST_CASE("A thread takes several quads of a large tensor", "[elementwise]") {
  check(residual_norm({1, 6, 31, 63, 95}, Precision::float32),
        Setups{all_in(Layout::right), all_in(Layout::channels_last)});
}

TEST_CASE("Rows shorter than a quad are elementwise too", "[elementwise]") {
  const Problem problem{.op = Operator::none,
                        .input = {5, GENERATE(1, 2, 7), 1, 1, GENERATE(1, 2)},
                        .tail = {{.op = "multiply", .by = 3.0}, {.op = "tanh"}}};
  check(problem, Setups{all_in(Layout::right), all_in(Layout::channels_last)});
  CHECK(last_kernel(problem, {}) == "voxfuse::elementwise");
}

TEST_CASE("A prelu with a slope for each channel is elementwise, as are the rare functions",
          "[elementwise]") {
  Problem problem{
      .op = Operator::none,
      .input = {2, GENERATE(6, 8), 3, 5, 7},
      .precision = GENERATE(Precision::float32, Precision::float64),
      .tail = {{.op = "subtract", .by = 0.5}, {.op = "prelu", .by = "slope"}, {.op = "softsign"}}};
  problem.operands["slope"] = {problem.input[1], 1, 1, 1};
  for (const Layout layout : {Layout::right, Layout::channels_last}) {
    check(problem, {all_in(layout)});
    CHECK(last_kernel(problem, all_in(layout)) == "voxfuse::elementwise");
  }
}

TEST_CASE("A softmax over voxels and a norm over a whole sample end elementwise", "[elementwise]") {
  const Problem problem = small_layer(
      Operator::conv3d,
      {GENERATE(Step{.op = "softmax", .over = "dhw"}, Step{.op = "layer_norm", .over = "cdhw"})});
  for (const Layout layout : {Layout::right, Layout::channels_last}) {
    const Setup setup{.input = layout, .output = layout, .intermediate = Reuse::store};
    check(problem, {setup});
    CHECK(last_kernel(problem, setup) == "voxfuse::elementwise");
  }
}

TEST_CASE("Sums over voxels and operands of each sample are elementwise", "[elementwise]") {
  const Extents shape = GENERATE(Extents{2, 12, 4, 4, 4}, Extents{2, 3, 20, 31, 44},
                                 Extents{1, 40, 9, 21, 24}, Extents{2, 320, 2, 3, 6});
  Problem problem{.op = Operator::none,
                  .input = shape,
                  .precision = GENERATE(Precision::float32, Precision::float64),
                  .tail = {{.op = "subtract", .by = "mean"},
                           {.op = "multiply", .by = "other"},
                           {.op = "sum", .over = "dhw"}}};
  problem.operands = {{"mean", {shape[0], shape[1], 1, 1, 1}}, {"other", shape}};
  problem.inputs = {"mean", "other"};
  for (const Layout layout : {Layout::right, Layout::channels_last})
    check(problem, {all_in(layout)});
  problem.tail.pop_back();
  problem.precision = Precision::float64;
  CHECK(last_kernel(problem, all_in(Layout::channels_last)) == "voxfuse::elementwise");
}

TEST_CASE("Unlike layouts and tensors with gaps go through slices", "[elementwise]") {
  const Problem problem = residual_norm({2, 36, 3, 5, 8}, Precision::float32);
  for (const Setup& setup :
       {all_in(Layout::ghost_cells), Setup{.input = Layout::channels_last},
        Setup{.output = Layout::channels_last}, Setup{.operands = Layout::channels_last}}) {
    check(problem, {setup});
    CHECK(last_kernel(problem, setup) == "voxfuse::map");
  }
}

}  // namespace
}  // namespace voxfuse::test
