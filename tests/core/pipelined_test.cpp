// Layers of many widths, large enough for the pipelined engine's rings to go round.
#include <algorithm>
#include <cmath>

#include "core/harness/check.hpp"
#include "core/harness/enlarged.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

bool lacks_pipelined() {
  if (std::ranges::count(all_targets(), "pipelined", &Target::engine) > 0) return false;
  skip("this build or this device has no pipelined engine");
  return true;
}

TEST_CASE("Layers that keep every team busy for many steps", "[pipelined]") {
  if (lacks_pipelined()) return;
  const auto layer = [](std::int64_t in, std::int64_t out, std::int64_t kernel,
                        std::int64_t stride) {
    return Problem{.input = {1, in, 42, 66, 70},
                   .out_channels = out,
                   .kernel = kernel,
                   .stride = stride,
                   .padding = (kernel - 1) / 2,
                   .tail = {{.op = "tanh"}}};
  };
  Enlarged enlarged{.problem =
                        GENERATE_COPY(layer(16, 16, 3, 1), layer(40, 32, 3, 1), layer(34, 34, 3, 1),
                                      layer(8, 16, 5, 1), layer(32, 64, 3, 2), layer(32, 128, 3, 1),
                                      layer(72, 32, 1, 1), layer(24, 32, 2, 2))};
  if (enlarged.problem.kernel[0] == 2) enlarged.problem.op = Operator::conv_transpose3d;
  enlarged.period = {1, enlarged.problem.input[1], 6, 6, 10};
  // Some planes have one band, and others several.
  enlarged.input = [](const Extents& at, double x) {
    return at[2] < 3 ? x : std::ldexp(x, static_cast<int>(-9 * at[4]));
  };
  check_enlarged(
      enlarged,
      {{}, {.input = Layout::channels_last, .output = Layout::channels_last, .math = Math::tf32}});
}

TEST_CASE("Moments that run on through a team's items, from sample to sample", "[pipelined]") {
  if (lacks_pipelined()) return;
  Enlarged enlarged{.problem = {.input = {3, 16, GENERATE(2, 6), 246, 250},
                                .out_channels = GENERATE(30, 128),
                                .kernel = PerAxis{1, 3, 3},
                                .padding = PerAxis{0, 1, 1},
                                .padding_mode = "circular",
                                .tail = {{.op = "instance_norm"}}},
                    .period = {3, 16, 2, 6, 10}};
  enlarged.input = [](const Extents& at, double x) {
    return x + static_cast<double>(at[0] + 3 * at[2]);
  };
  check_enlarged(
      enlarged,
      {{}, {.input = Layout::channels_last, .output = Layout::channels_last, .math = Math::tf32}});
}

TEST_CASE("Pools in the epilogue, which need no workspace", "[pipelined]") {
  if (lacks_pipelined()) return;
  const Step pool = GENERATE(Step{.op = "max_pool3d", .kernel_size = 2},
                             Step{.op = "avg_pool3d", .kernel_size = PerAxis{3, 2, 2}},
                             Step{.op = "max_pool3d", .kernel_size = PerAxis{1, 2, 2}},
                             Step{.op = "min", .over = "d", .keepdim = true});
  const Problem problem{.input = {2, 16, 13, 19, 35},
                        .out_channels = GENERATE(14, 32, 128),
                        .padding = 1,
                        .tail = {{.op = "leaky_relu"}, pool}};
  const Tensors tensors = draw_tensors(problem);
  const auto plan = make_plan(problem, tensors, {.engine = "pipelined"}, {.workspace_limit = 0});
  INFO(plan->describe());
  check_execution(*plan, problem, tensors);
}

}  // namespace
}  // namespace voxfuse::test
