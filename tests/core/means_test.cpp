// Means and average pools that the planner moves before a norm.
#include <string>

#include "core/harness/check.hpp"
#include "core/harness/samples.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

Problem normalised_layer(Operator op, const Step& norm, const Steps& then, PerAxis stride = 1) {
  Problem problem = tiled_layer(op, {{.op = "relu"}, norm}, stride);
  problem.out_channels = 6;
  problem.tail.back().weight = "gamma";
  problem.tail.back().bias = "beta";
  problem.tail.insert(problem.tail.end(), then.begin(), then.end());
  problem.operands = {{"gamma", {6}}, {"beta", {6}}};
  return problem;
}

TEST_CASE("Means, sums and average pools after each norm", "[folds]") {
  const Operator op = GENERATE(Operator::conv3d, Operator::conv_transpose3d);
  const Step norm = GENERATE(Step{.op = "instance_norm"}, Step{.op = "batch_norm"},
                             Step{.op = "group_norm", .num_groups = 2});
  for (const Step& step : Steps{{.op = "mean", .over = "dhw"},
                                {.op = "sum", .over = "ndhw"},
                                {.op = "subtract_mean", .over = "dhw"},
                                {.op = "mean", .over = "d"},
                                {.op = "sum", .over = "d"},
                                {.op = "avg_pool3d", .kernel_size = {4, 2, 2}}}) {
    check_schedules(normalised_layer(op, norm, {step}, op == Operator::conv3d ? 1 : 2));
  }
}

TEST_CASE("A moved mean needs the convolution only once", "[folds]") {
  const Step norm{.op = "batch_norm"};
  check_fusion(normalised_layer(Operator::conv3d, norm, {{.op = "mean", .over = "dhw"}}), 4,
               {"folded a sum over all voxels into the statistics of a norm"});
  check_fusion(normalised_layer(Operator::conv_transpose3d, norm,
                                {{.op = "avg_pool3d", .kernel_size = 2}}, 2),
               3, {"folded an average pool into the pass before a norm"});
}

TEST_CASE("A mean stays after steps that are not linear or vary by voxel", "[folds]") {
  const Step between = GENERATE(Step{.op = "tanh"}, Step{.op = "multiply", .by = "field"},
                                Step{.op = "multiply", .by = "conv"});
  for (const Step& mean :
       Steps{{.op = "mean", .over = "dhw"}, {.op = "avg_pool3d", .kernel_size = 2}}) {
    Problem problem = normalised_layer(Operator::conv3d, {.op = "batch_norm"}, {between, mean});
    problem.operands["field"] = {37};
    check_schedules(problem);
  }
}

TEST_CASE("A mean stays after shifts that could cancel", "[folds]") {
  const Problem problem = normalised_layer(
      Operator::conv3d, {.op = "batch_norm"},
      {{.op = "add", .by = 100.0}, {.op = "subtract", .by = 100.0}, {.op = "mean", .over = "dhw"}});
  check_schedules(problem);
  CHECK_THAT(host_plan(problem, draw_tensors(problem))->describe(),
             contains("declined to move a mean before a norm"));
}

TEST_CASE("NaN spoils a moved mean where it spoils the norm", "[folds]") {
  const Step mean =
      GENERATE(Step{.op = "mean", .over = "dhw"}, Step{.op = "avg_pool3d", .kernel_size = 2});
  const Problem problem = normalised_layer(Operator::conv3d, {.op = "instance_norm"}, {mean});
  check_schedules(problem, with_spoilt_voxels(problem, not_a_number));
}

}  // namespace
}  // namespace voxfuse::test
