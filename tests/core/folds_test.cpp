// Constant shifts and scales, which fold into one step or into the statistics of a norm.
#include <string>

#include "core/harness/check.hpp"
#include "core/harness/samples.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

Step times(double by) { return {.op = "multiply", .by = by}; }

/// Checks the result, and that the description has these words.
void check_fold(const Problem& problem, const Tensors& tensors, const std::string& words) {
  check(problem, tensors, both_intermediates());
  CHECK_THAT(host_plan(problem, tensors)->describe(), contains(words));
}

Problem unbiased_layer(Operator op, const Steps& tail) {
  Problem problem = small_layer(op, tail);
  problem.bias = false;
  problem.operands = {{"a", {6, 1, 1, 1}}, {"b", {6, 1, 1, 1}}};
  return problem;
}

TEST_CASE("Runs of shifts and scales become one step", "[folds]") {
  Problem problem = small_layer(
      GENERATE(Operator::conv3d, Operator::conv_transpose3d, Operator::none),
      {{.op = "subtract", .by = "shift"},
       {.op = "divide", .by = "divisor"},
       times(-3),
       {.op = "add", .by = 0.5},
       {.op = "batch_norm", .running_mean = "mean", .running_var = "variance", .weight = "mean"}});
  problem.operands = {{"shift", {6, 1, 1, 1}}, {"divisor", {1}}, {"mean", {6}}, {"variance", {6}}};
  problem.precision = GENERATE(Precision::float32, Precision::float64);
  check_fold(problem, draw_tensors(problem), "into one step");
  check(problem, with_spoilt_voxels(problem, infinity));
}

TEST_CASE("Steps that change nothing are folded away", "[folds]") {
  const Problem problem =
      unbiased_layer(GENERATE(Operator::conv3d, Operator::none),
                     {times(4), {.op = "divide", .by = 4.0}, {.op = "add", .by = 0.0}});
  check_fold(problem, draw_tensors(problem), "away: it changes nothing");
}

TEST_CASE("Scales whose product leaves the range stay apart", "[folds]") {
  const Operator op = GENERATE(Operator::conv3d, Operator::none);
  const Problem large = unbiased_layer(op, {times(1e25), times(1e25)});
  check_fold(large, with_input_times(large, 1e-25), "it could overflow");
  const Problem small = unbiased_layer(op, {times(1e-25), {.op = "divide", .by = 1e25}});
  check_fold(small, with_input_times(small, 1e25), "it could underflow");
}

TEST_CASE("A small shift stays apart from one that cancels a large mean", "[folds]") {
  const Problem problem =
      unbiased_layer(Operator::none, {{.op = "subtract", .by = 4096.0}, {.op = "add", .by = 1e-4}});
  Tensors tensors = draw_tensors(problem);
  for (double& x : tensors["input"].values) x = rounded(x + 4096, Precision::float32);
  check_fold(problem, tensors, "it could cancel");
}

TEST_CASE("Two shifts that together cancel the mean of an exact input stay apart", "[folds]") {
  const Problem problem = unbiased_layer(Operator::none, {{.op = "subtract", .by = 600 + 0x1p-14},
                                                          {.op = "subtract", .by = 400 + 0x1p-15}});
  Tensors tensors = draw_tensors(problem);
  for (double& x : tensors["input"].values) x = rounded(x + 1000, Precision::float32);
  check_fold(problem, tensors, "it could cancel");
}

TEST_CASE("Constants that are zero or not finite act as they do one by one", "[folds]") {
  Problem problem = unbiased_layer(GENERATE(Operator::conv3d, Operator::none), {});
  Tensors tensors = draw_tensors(problem);
  tensors["a"].values = {0, infinity, not_a_number, -2, 0, -infinity};
  tensors["b"].values = {infinity, 0, 1, 0, 0, infinity};
  for (const char* first : {"add", "multiply", "divide"}) {
    for (const char* second : {"add", "multiply", "divide"}) {
      problem.tail = {{.op = first, .by = "a"}, {.op = second, .by = "b"}};
      check(problem, tensors);
    }
  }
}

TEST_CASE("New operands decide a fold again", "[folds]") {
  const Problem problem = unbiased_layer(
      Operator::conv3d, {{.op = "multiply", .by = "a"}, {.op = "multiply", .by = "b"}});
  const Tensors tame = draw_tensors(problem);
  Tensors wild = with_input_times(problem, 0x1p-80);
  wild["a"] = wild["b"] = filled({6, 1, 1, 1}, 0x1p80);
  for_each_plan(problem, tame, {}, [&](Planned& plan, const Target& /*target*/) {
    plan.set_operands(problem, wild);
    CHECK_THAT(plan.describe(), contains("it could overflow"));
    check_execution(plan, problem, wild);
    plan.set_operands(problem, tame);
    CHECK_THAT(plan.describe(), contains("into one step") && !contains("declined to fold"));
    check_execution(plan, problem, tame);
  });
}

TEST_CASE("A new bias decides a fold again", "[folds]") {
  const Problem problem = small_layer(Operator::conv3d, {{.op = "add", .by = 0.5}});
  Tensors tensors = draw_tensors(problem);
  for_each_plan(problem, draw_tensors(problem), {}, [&](Planned& plan, const Target& /*target*/) {
    CHECK_THAT(plan.describe(), contains("into one step"));
    tensors["bias"] = filled({6}, 100);
    plan.set_weights(tensors);
    CHECK_THAT(plan.describe(), contains("it could cancel"));
    check_execution(plan, problem, tensors);
  });
}

TEST_CASE("A norm of single channels absorbs the shifts and one scale before it", "[folds]") {
  Problem problem =
      small_layer(GENERATE(Operator::conv3d, Operator::conv_transpose3d, Operator::none),
                  {times(0.5),
                   {.op = "add", .by = 1e6},
                   {.op = "multiply", .by = "scale"},
                   {.op = "subtract", .by = "scale"},
                   {.op = GENERATE("instance_norm", "batch_norm"), .eps = 0.25},
                   {.op = "add", .by = "scale"}});
  problem.out_channels = 5;  // an odd count must not misalign the next table
  problem.input[1] = 5;
  problem.operands = {{"scale", {5, 1, 1, 1}}};
  check_fold(problem, draw_tensors(problem), "into the statistics of a norm");
}

TEST_CASE("A norm over several channels absorbs no shift", "[folds]") {
  const Step norm =
      GENERATE(Step{.op = "group_norm", .num_groups = 3}, Step{.op = "layer_norm", .over = "cdhw"});
  check(unbiased_layer(Operator::conv3d,
                       {{.op = "multiply", .by = "a"}, {.op = "add", .by = "b"}, norm}),
        both_intermediates());
}

TEST_CASE("Absorbed constants that are zero or not finite", "[folds]") {
  const Problem problem = unbiased_layer(GENERATE(Operator::conv3d, Operator::none),
                                         {{.op = GENERATE("add", "multiply", "divide"), .by = "a"},
                                          {.op = "instance_norm", .eps = GENERATE(1e-5, 0.0)}});
  Tensors tensors = draw_tensors(problem);
  tensors["a"].values = {0, infinity, not_a_number, -2, 1, -infinity};
  check(problem, tensors, both_intermediates());
}

}  // namespace
}  // namespace voxfuse::test
