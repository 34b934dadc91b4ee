// How the caller steers the planner's choice: by timing, and by leaving engines out.
#include <string>
#include <tuple>

#include "core/harness/check.hpp"
#include "core/harness/samples.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

Problem residual_block() {
  Problem problem =
      small_layer(Operator::conv3d, {{.op = "instance_norm"}, {.op = "add", .by = "skip"}});
  problem.operands["skip"] = {2, 6, 5, 7, 19};
  problem.inputs = {"skip"};
  return problem;
}

TEST_CASE("Measuring times the candidates, and says so", "[plan]") {
  const Problem problem = with_precision(
      residual_block(),
      GENERATE(Precision::float32, Precision::float64, Precision::float16, Precision::bfloat16));
  const Tensors tensors = draw_tensors(problem);
  const Layout layout = GENERATE(Layout::right, Layout::ghost_cells);
  const auto plan =
      make_plan(problem, tensors, {}, {.input = layout, .operands = layout, .measures = true});
  INFO(plan->describe());
  for (const char* word : {"run 2 times", "measured at", "ms, chosen"}) {
    CHECK_THAT(plan->describe(), contains(word));
  }
  check_execution(*plan, problem, tensors);
}

TEST_CASE("Measuring keeps to the workspace limit, and takes an empty batch", "[plan]") {
  Problem problem = norm_max(Operator::conv3d);
  const std::size_t limit = 20'000;
  const Tensors tensors = draw_tensors(problem);
  const auto plan = make_plan(problem, tensors, {}, {.lent_bytes = limit, .measures = true});
  CHECK(plan->workspace_bytes() <= limit);
  check_execution(*plan, problem, tensors);
  problem.input[0] = 0;
  check(problem, {{.measures = true}});
}

TEST_CASE("Engines that are left out are not tried", "[plan]") {
  const Problem problem = small_layer(Operator::conv3d);
  const Tensors tensors = draw_tensors(problem);
  const auto plan =
      make_plan(problem, tensors, {},
                {.without_engines = {"stencil", "tiled", "tiled_winograd", "simd", "winograd",
                                     "mma", "thin", "banded", "pipelined"}});
  CHECK(plan->engine() == "portable");
  CHECK_THAT(plan->describe(), !contains("stencil"));
  check_execution(*plan, problem, tensors);
}

TEST_CASE("Leaving out an unknown, the required or every engine is refused", "[errors]") {
  const Problem problem = with_precision(small_layer(Operator::conv3d), Precision::float64);
  const auto planning = [&](const Target& target, const std::string& left_out) {
    return [=] {
      std::ignore = make_plan(problem, draw_tensors(problem), target,
                              {.without_engines = {left_out, "simd"}});
    };
  };
  check_refusal(planning({}, "wmma"), "without_engines", {"\"wmma\"", "pipelined"});
  check_refusal(planning({.engine = "portable"}, "portable"), "engine", {"without_engines"});
  check_refusal(planning({}, "portable"), "without_engines", {"stencil declines"});
}

}  // namespace
}  // namespace voxfuse::test
