// Tensors of 10^8 voxels (`[large]`, 2 GB) and of more than 2^31 elements (`[huge]`, up to 40 GB).
#include <cmath>
#include <cstdint>
#include <utility>

#include "core/harness/enlarged.hpp"
#include "core/harness/samples.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

const Setup channels_last{.input = Layout::channels_last, .output = Layout::channels_last};

/// The mean rises from the first plane to the last.
Enlarged one_statistic(Operator op, Extents input, std::int64_t out_channels, Steps tail) {
  const Extents period{1, input[1], 4, 5, 7};
  return {
      .problem = {.op = op,
                  .input = std::move(input),
                  .out_channels = out_channels,
                  .kernel = {1, 3, 3},
                  .padding = {0, 1, 1},
                  .padding_mode = "circular",
                  .tail = std::move(tail)},
      .period = period,
      .stretches_depth = true,
      .input = [](const Extents& at, double x) { return x + 0.5 * static_cast<double>(at[2]); }};
}

Enlarged of_1e8_voxels(Operator op, const Step& step) {
  return one_statistic(op, {1, 1, 400, 500, 504}, 1, {step});
}

TEST_CASE("The comparison of a repeated result finds a wrong element at the far end", "[sizes]") {
  const Problem problem{.op = Operator::none, .input = {1, 1, 1, 8, 30}, .tail = {{.op = "relu"}}};
  Repeated input{.block = filled({1, 1, 1, 3, 9}, 2)};
  input.axes[3] = {8, 3, 1};
  input.axes[4] = {30, 9, 3};
  Repeated expected = input;
  expected.block.values.back() = 3;
  const Comparison comparison = make_plan(problem, {})->compare_repeated(input, expected, 0.5);
  CHECK(comparison.wrong == decltype(comparison.wrong){0, 0, 0, 0, 0, 0, 0, 1});
  CHECK_THAT(comparison.error, Catch::Matchers::WithinRel(1 / std::sqrt(239 * 4 + 9), 1e-12));
}

TEST_CASE("A norm over 10^8 voxels", "[.][large]") {
  check_enlarged(of_1e8_voxels(Operator::conv3d, {.op = "instance_norm"}), both_intermediates());
}

TEST_CASE("A norm over 10^8 voxels with a large mean and a small spread", "[.][large]") {
  Enlarged volume = of_1e8_voxels(Operator::none, {.op = "instance_norm"});
  volume.input = [](const Extents& /*at*/, double x) { return 100 + 0.01 * x; };
  volume.ill_conditioned = true;
  check_enlarged(volume);
}

TEST_CASE("A sum and a softmax over 10^8 voxels", "[.][large]") {
  for (const auto& [op, power] : {std::pair("sum", 1), {"softmax", -1}}) {
    Enlarged volume = of_1e8_voxels(Operator::conv3d, {.op = op, .over = "dhw", .keepdim = true});
    volume.power_of_blocks = power;
    check_enlarged(volume);
  }
}

/// One sample has a little over 2^31 elements, before the convolution and after it.
Enlarged huge_layer(Steps tail = {}) {
  return {.problem = {.input = {1, 16, 523, 517, 511},
                      .out_channels = 16,
                      .padding = 1,
                      .tail = std::move(tail)},
          .period = {1, 16, 6, 6, 10}};
}

Enlarged huge_statistic(Steps tail) {
  return one_statistic(Operator::conv3d, {1, 16, 524, 515, 511}, 16, std::move(tail));
}

TEST_CASE("Two samples of over 2^31 elements", "[.][huge]") {
  Enlarged layer = huge_layer();
  layer.problem.input[0] = layer.period[0] = 2;
  check_enlarged(layer, {{}, channels_last});
  layer.problem.precision = Precision::float16;
  check_enlarged(layer, {{}, {.input = Layout::channels_last, .math = Math::fp16}});
}

TEST_CASE("Over 2^31 elements in LayoutLeft and between ghost cells", "[.][huge]") {
  Enlarged layer = huge_layer();
  check_enlarged(layer, {{.input = Layout::left, .output = Layout::left},
                         {.input = Layout::ghost_cells, .output = Layout::ghost_cells}});
  // With no copy, one plane spans over 2^31 elements.
  layer.may_decline = {"pipelined"};
  layer.problem.kernel = 1;
  layer.problem.padding = 0;
  check_enlarged(layer, {{.input = Layout::left, .output = Layout::left, .workspace_limit = 0}});
}

TEST_CASE("Over 2^31 elements in a long sum", "[.][huge]") {
  check_enlarged({.problem = {.input = {1, 32, 411, 410, 406}, .out_channels = 32, .padding = 1},
                  .period = {1, 32, 3, 5, 7}},
                 {{}, {.math = Math::tf32}});
}

TEST_CASE("Over 2^31 elements under a stride, phases and groups", "[.][huge]") {
  Enlarged strided = huge_layer();
  strided.problem.stride = 2;
  check_enlarged(strided);
  check_enlarged({.problem = {.op = Operator::conv_transpose3d,
                              .input = {1, 16, 262, 259, 256},
                              .out_channels = 16,
                              .stride = 2,
                              .padding = 1},
                  .period = {1, 16, 3, 5, 7}});
  Enlarged depthwise = huge_layer();
  depthwise.problem.groups = 16;
  check_enlarged(depthwise);
}

TEST_CASE("Over 2^31 elements from few input channels", "[.][huge]") {
  Enlarged stem = huge_layer();
  stem.problem.input = {1, 1, 524, 516, 512};
  stem.period[1] = 1;
  check_enlarged(stem);
  stem.problem.input = {1, 3, 900, 894, 892};
  stem.period[1] = 3;
  stem.problem.tail = {{.op = "max", .over = "c", .keepdim = true}};
  check_enlarged(stem);
}

TEST_CASE("Over 2^31 voxels in one channel", "[.][huge]") {
  const Extents volume{1, 1, 1304, 1295, 1295};
  check_enlarged(one_statistic(Operator::conv3d, volume, 2, {}));
  check_enlarged(one_statistic(Operator::conv3d, volume, 1, {{.op = "instance_norm"}}));
  Enlarged two_in = one_statistic(Operator::conv3d, {1, 2, 1304, 1295, 1295}, 1, {});
  two_in.may_decline = {"pipelined"};
  check_enlarged(two_in);
}

TEST_CASE("Over 2^31 elements in a million samples, or in the longest rows", "[.][huge]") {
  check_enlarged({.problem = {.input = {1'049'000, 16, 2, 8, 8}, .out_channels = 16, .padding = 1},
                  .period = {5, 16, 2, 8, 8}});
  check_enlarged({.problem = {.input = {1, 3, 1, 1, (1 << 30) - 2},
                              .out_channels = 3,
                              .kernel = {1, 1, 3},
                              .padding = {0, 0, 1}},
                  .period = {1, 3, 1, 1, 7},
                  .may_decline = {"pipelined"}});
}

TEST_CASE("Over 2^31 elements, with tiles at the far end that leave the tensor cores",
          "[.][huge]") {
  Enlarged layer = huge_statistic({});
  layer.input = [](const Extents& at, double x) {
    return at[2] == 3 && at[4] == 0 ? x * 1e-20 : x;
  };
  check_enlarged(layer);
}

TEST_CASE("Over 2^31 elements in norms", "[.][huge]") {
  const Step norm{.op = "instance_norm"};
  check_enlarged(huge_statistic({norm, {.op = "relu"}}), both_intermediates());
  check_enlarged(huge_statistic({{.op = "group_norm"}}), {channels_last});
  check_enlarged(huge_statistic({norm, {.op = "add", .by = "conv"}}));
  Enlarged reduced = huge_statistic({norm, {.op = "max", .over = "c", .keepdim = true}});
  reduced.may_decline.insert("pipelined");  // as it would have to store
  check_enlarged(reduced, {{.intermediate = Reuse::recompute}});
}

TEST_CASE("Over 2^31 elements in pools", "[.][huge]") {
  check_enlarged(huge_layer({{.op = "max_pool3d", .kernel_size = 2}}));
  // Windows that overlap take a pass of their own, here with over 2^31 results.
  Enlarged windows = huge_layer(
      {{.op = "avg_pool3d", .kernel_size = {1, 1, 3}, .stride = PerAxis(1), .padding = {0, 0, 1}}});
  windows.problem.op = Operator::none;
  check_enlarged(windows);
}

TEST_CASE("Over 2^31 elements in reductions, lines and elementwise steps", "[.][huge]") {
  for (const char* over : {"dhw", "ncdhw", "d"}) {
    check_enlarged(huge_statistic({{.op = "mean", .over = over, .keepdim = true}}));
  }
  check_enlarged(huge_layer({{.op = "softmax", .over = "c"}}));
  check_enlarged(huge_layer({{.op = "sigmoid"}, {.op = "multiply", .by = "conv"}}));
}

}  // namespace
}  // namespace voxfuse::test
