// Work that has few results: sums that teams share, and partials that join in two levels.
#include <algorithm>
#include <utility>

#include "core/harness/check.hpp"
#include "core/harness/samples.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

/// Few voxels and long sums.
Problem deep_layer(Steps tail, Extents input = {2, 200, 3, 4, 4}) {
  return {.input = std::move(input), .out_channels = 22, .padding = 1, .tail = std::move(tail)};
}

TEST_CASE("A split sum comes out right before any tail", "[splits]") {
  const Problem problem = deep_layer(
      GENERATE(Steps{}, Steps{{.op = "instance_norm"}, {.op = "leaky_relu"}},
               Steps{{.op = "instance_norm"}, {.op = "softmax", .over = "c"}},
               Steps{{.op = "softmax", .over = "dhw"}, {.op = "max_pool3d", .kernel_size = 2}},
               Steps{{.op = "group_norm", .num_groups = 2}, {.op = "add", .by = "conv"}},
               Steps{{.op = "gelu"}, {.op = "multiply", .by = "conv"}},
               Steps{{.op = "max_pool3d", .kernel_size = 2}}, Steps{{.op = "max", .over = "c"}}),
      GENERATE(Extents{2, 200, 3, 4, 4}, Extents{1, 170, 3, 3, 3}));
  const Tensors tensors = draw_tensors(problem);
  CHECK_THAT(host_plan(problem, tensors)->describe(), contains(" parts |"));
  check(problem, tensors,
        {{},
         {.input = Layout::channels_last, .output = Layout::channels_last},
         {.output = Layout::ghost_cells}});
}

TEST_CASE("Many parts, in every type and in the phases of a transposed layer", "[splits]") {
  Problem problem = with_precision(
      deep_layer({}, {1, 700, 2, 2, 3}),
      GENERATE(Precision::float32, Precision::float64, Precision::float16, Precision::bfloat16));
  check(problem);
  problem.op = Operator::conv_transpose3d;
  problem.stride = 2;
  const Tensors tensors = draw_tensors(problem);
  CHECK_THAT(host_plan(problem, tensors)->describe(), contains(" parts |"));
  check(problem, tensors);
}

TEST_CASE("One pass adds the parts, and one more normalises a small volume", "[splits]") {
  const Problem problem = deep_layer({{.op = "instance_norm"}, {.op = "leaky_relu"}});
  const Tensors tensors = draw_tensors(problem);
  CHECK(host_plan(problem, tensors)->execute(tensors).events.kernels.size() == 3);
}

TEST_CASE("Without workspace no sum is split", "[splits]") {
  const Problem problem = deep_layer({{.op = "relu"}});
  const Tensors tensors = draw_tensors(problem);
  CHECK(host_plan(problem, tensors)->workspace_bytes() > 0);
  check(problem, tensors, {{.workspace_limit = 0}});
}

std::ptrdiff_t merges_of(const Problem& problem, const Tensors& tensors) {
  return std::ranges::count(host_plan(problem, tensors)->execute(tensors).events.kernels,
                            "voxfuse::window");
}

TEST_CASE("Very many partials of few results join in two levels", "[splits]") {
  const Step step = GENERATE(Step{.op = "group_norm"}, Step{.op = "softmax", .over = "cdhw"},
                             Step{.op = "subtract_mean", .over = "ncdhw"});
  const Problem problem{.op = Operator::none, .input = {1, 8, 33, 65, 67}, .tail = {step}};
  const Tensors tensors = draw_tensors(problem);
  CHECK(merges_of(problem, tensors) == 2);
  check(problem, tensors);
}

TEST_CASE("The runs of one long channel keep a large mean from cancelling", "[splits]") {
  const Step step = GENERATE(Step{.op = "instance_norm"}, Step{.op = "mean", .over = "dhw"},
                             Step{.op = "min", .over = "dhw"});
  const Problem problem{.op = Operator::none, .input = {1, 1, 70, 126, 128}, .tail = {step}};
  Tensors tensors = draw_tensors(problem);
  for (double& x : tensors["input"].values) x = rounded(x + 1000, problem.precision);
  CHECK(merges_of(problem, tensors) == 2);
  check(problem, tensors, {Setup{}}, {.ill_conditioned = true});
}

TEST_CASE("A short merge is one launch", "[splits]") {
  const Problem problem = tiled_layer(Operator::conv3d, {{.op = "batch_norm"}});
  CHECK(merges_of(problem, draw_tensors(problem)) == 1);
}

}  // namespace
}  // namespace voxfuse::test
