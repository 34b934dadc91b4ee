// The engines that march through planes and end their passes in registers: `thin` and `banded`.
// They decline what they cannot end, so these tests also insist that they take each problem.
#include <algorithm>
#include <cmath>

#include "core/harness/check.hpp"
#include "core/harness/hard_data.hpp"
#include "core/harness/samples.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

const Setups both_maths{{}, {.math = Math::tf32}};

/// Checks every engine, and that `engine` is among them wherever it exists.
void check_with(const std::string& engine, const Problem& problem, const Tensors& tensors,
                const Setups& setups, const Judging& judging = {}) {
  const std::vector<Target> targets = all_targets();
  if (std::ranges::find(targets, engine, &Target::engine) != targets.end()) {
    INFO(to_json(problem));
    CHECK_NOTHROW(make_plan(problem, tensors, {.engine = engine}, setups.back()));
  } else {
    skip("this build or this device has no " + engine + " engine; the others were checked");
  }
  check(problem, tensors, setups, judging);
}

void check_with(const std::string& engine, const Problem& problem,
                const Setups& setups = both_maths) {
  check_with(engine, problem, draw_tensors(problem), setups);
}

Problem depthwise(int size, Extents input, Steps tail = {}) {
  const std::int64_t channels = input[1];
  return {.input = std::move(input),
          .out_channels = channels,
          .kernel = size,
          .padding = size / 2,
          .groups = channels,
          .tail = std::move(tail)};
}

TEST_CASE("Few input channels, with each end of a pass", "[marching]") {
  const int channels = GENERATE(1, 3, 4);
  const Step norm{.op = "instance_norm"};
  for (const Steps& tail :
       {Steps{{.op = "leaky_relu", .negative_slope = 0.1}}, Steps{norm, {.op = "gelu"}},
        Steps{norm, {.op = "min", .over = "c"}}, Steps{{.op = "max_pool3d", .kernel_size = 2}},
        Steps{{.op = "tanh"}, {.op = "avg_pool3d", .kernel_size = 2}}}) {
    for (const Extents& volume : {Extents{17, 6, 12}, Extents{3, 5, 11}}) {
      check_with("thin", {.input = {2, channels, volume[0], volume[1], volume[2]},
                          .out_channels = 19,
                          .padding = 1,
                          .tail = tail});
    }
  }
}

TEST_CASE("Few input channels, with any kernel plane, group and padding", "[marching]") {
  const Problem plain{.input = {1, 2, 5, 10, 22}, .out_channels = 6};
  std::vector<Problem> problems(5, plain);
  problems[0].kernel = {3, 1, 7};
  problems[1].dilation = {1, 2, 3};
  problems[2].groups = 2;
  problems[2].kernel = {3, 5, 5};
  problems[3].op = Operator::conv_transpose3d;
  problems[4].padding = 2;
  problems[4].padding_mode = "circular";
  for (const Problem& problem : problems) check_with("thin", problem);
}

TEST_CASE("Depthwise cubes, over several squares and stacks", "[marching]") {
  const int size = GENERATE(3, 5);
  for (const Extents& input : {Extents{2, 3, 9, 17, 36}, Extents{1, 1, 70, 3, 19}}) {
    check_with("banded", depthwise(size, input));
    check_with(
        "banded", depthwise(size, input, {{.op = "instance_norm"}, {.op = "gelu"}}),
        {{.intermediate = Reuse::store}, {.intermediate = Reuse::recompute, .math = Math::tf32}});
  }
  Problem doubling = depthwise(size, {1, 2, 4, 6, 20});
  doubling.out_channels = 4;
  doubling.padding_mode = "reflect";
  check_with("banded", doubling);
  Problem transposed = depthwise(size, {1, 2, 4, 6, 20});
  transposed.op = Operator::conv_transpose3d;
  transposed.padding = 0;
  check_with("banded", transposed);
}

TEST_CASE("Marching engines read and write every type and layout", "[marching]") {
  const Precision precision = GENERATE(Precision::float32, Precision::float16, Precision::bfloat16);
  const Setups layouts{{},
                       {.input = Layout::channels_last, .output = Layout::channels_last},
                       {.input = Layout::ghost_cells, .output = Layout::ghost_cells}};
  check_with("banded", with_precision(depthwise(5, {1, 2, 3, 5, 20}), precision), layouts);
  for (const Steps& tail : {Steps{}, Steps{{.op = "max_pool3d", .kernel_size = 2}},
                            Steps{{.op = "sum", .over = "c"}}}) {
    const Problem problem{.input = {1, 2, 6, 6, 12}, .out_channels = 6, .tail = tail};
    check_with("thin", with_precision(problem, precision), layouts);
  }
}

TEST_CASE("Planes that grow, shrink or hold NaN along a march", "[marching]") {
  constexpr std::int64_t planes = 24;
  const double growth = GENERATE(3.0, 1 / 3.0, 20.0);
  for (const auto& [engine, problem] :
       {std::pair("banded", depthwise(5, {1, 2, planes, 6, 20})),
        std::pair("thin",
                  Problem{.input = {1, 2, planes, 6, 20}, .out_channels = 3, .padding = 1})}) {
    Problem unbiased = problem;
    unbiased.bias = false;
    Tensors tensors = draw_tensors(unbiased);
    transform(tensors["input"], [&](const Extents& at, double x) {
      return at[2] < 2 ? 0 : x * std::pow(growth, at[2] - planes / 2);
    });
    check_with(engine, unbiased, tensors, both_maths, {.parts = each_index_of(2, planes)});
    check_with(engine, problem, with_spoilt_voxels(problem, not_a_number), both_maths);
  }
}

TEST_CASE("Statistics ignore a huge sum beside the volume", "[marching]") {
  const Steps tail{{.op = "relu"}, {.op = "instance_norm"}};
  for (const int width : {6, 7}) {
    const Problem problem{.input = {1, 1, 6, 6, width}, .bias = false, .tail = tail};
    // The one output that the voxel reaches becomes 0, and a column past the last would not.
    Tensors tensors = with_voxel(problem, {0, 0, 0, 0, width - 1}, 1e30);
    tensors["weight"].at({0, 0, 0, 0, 1}) = 1;
    tensors["weight"].at({0, 0, 0, 0, 2}) = -1;
    check_with("banded", problem, tensors, {{.intermediate = Reuse::recompute}});
  }
}

TEST_CASE("Statistics ignore huge sums that the steps skipped", "[marching]") {
  for (const int channels : {8, 32}) {
    const Problem problem{.input = {1, channels, 1, 6, 6},
                          .out_channels = 4,
                          .padding = 1,
                          .tail = {{.op = "tanh"}, {.op = "instance_norm"}}};
    Tensors tensors = with_input_times(problem, 1e20);
    scale(tensors["bias"], 1e18);
    check(problem, tensors, {{.intermediate = Reuse::recompute}});
  }
}

TEST_CASE("An average pool after a norm needs no stored convolution", "[marching]") {
  const Problem problem{.input = {1, 2, 16, 16, 16},
                        .out_channels = 8,
                        .padding = 1,
                        .tail = {{.op = "instance_norm"}, {.op = "avg_pool3d", .kernel_size = 2}}};
  check_with("thin", problem, {{.workspace_limit = 60'000}});
}

}  // namespace
}  // namespace voxfuse::test
