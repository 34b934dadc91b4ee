// Steps in combination.
#include <algorithm>
#include <array>
#include <cstddef>

#include "core/harness/check.hpp"
#include "core/harness/samples.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

Setups every_intermediate() {
  Setups setups = both_intermediates();
  setups.push_back({.intermediate = Reuse::cheapest});
  return setups;
}

void check_tail(const Problem& problem) {
  check(problem, every_intermediate());
  check(with_precision(problem, Precision::float64), every_intermediate());
}

TEST_CASE("The steps of norm_max in any order", "[tails]") {
  Problem problem =
      norm_max(GENERATE(Operator::conv3d, Operator::conv_transpose3d), {2, 3, 4, 5, 11}, 5);
  Steps steps = problem.tail;
  steps.back().keepdim = true;  // a multiplier after the max widens the axis again
  std::array<std::size_t, 5> order{0, 0, 1, 2, 4};
  do {
    problem.tail.clear();
    for (const std::size_t step : order) problem.tail.push_back(steps[step]);
    // A max of clamped values is nearly constant, which is hard on a norm after it.
    check(problem, draw_tensors(problem), both_intermediates(), {.ill_conditioned = true});
  } while (std::next_permutation(order.begin(), order.end()));
}

TEST_CASE("norm_max, also with strides and groups", "[tails]") {
  Problem problem =
      norm_max(GENERATE(Operator::conv3d, Operator::conv_transpose3d), {2, 4, 5, 7, 13});
  check_tail(problem);
  problem.stride = {1, 2, 3};
  check_tail(problem);
  problem.groups = 2;
  check_tail(problem);
}

TEST_CASE("A zero or a negative multiplier before a norm and a max", "[tails]") {
  const Problem problem = norm_max(GENERATE(Operator::conv3d, Operator::conv_transpose3d));
  Tensors tensors = draw_tensors(problem);
  for (double& multiplier : tensors["multiplier"].values) multiplier = std::min(multiplier, 0.0);
  check(problem, tensors, both_intermediates());
}

TEST_CASE("A max or a min over channels that all have one sign", "[tails]") {
  const Operator op = GENERATE(Operator::conv3d, Operator::conv_transpose3d);
  // A channel that only fills up a block must not take part, as a zero would win here.
  check_tail(small_layer(op, {{.op = "subtract", .by = 9.0}, {.op = "max", .over = "c"}}));
  check_tail(small_layer(op, {{.op = "add", .by = 9.0}, {.op = "min", .over = "c"}}));
  check_tail(small_layer(
      op, {{.op = "subtract", .by = 9.0}, {.op = "max_pool3d", .kernel_size = 3, .padding = 1}}));
}

TEST_CASE("Saved values and the convolution's result are used again", "[tails]") {
  const Operator op = GENERATE(Operator::conv3d, Operator::conv_transpose3d);
  check_tail(small_layer(op, {{.op = "multiply", .by = "conv"}}));
  check_tail(small_layer(op, {{.op = "multiply", .by = 3.0},
                              {.op = "add", .by = 1.0, .save = "shifted"},
                              {.op = "tanh"},
                              {.op = "add", .by = "conv"},
                              {.op = "multiply", .by = "shifted"}}));
  check_tail(small_layer(op, {{.op = "relu", .save = "before"},
                              {.op = "instance_norm"},
                              {.op = "add", .by = "before"},
                              {.op = "softmax", .over = "dhw"},
                              {.op = "multiply", .by = "conv"}}));
  check_tail(small_layer(op, {{.op = "mean", .over = "dhw", .keepdim = true},
                              {.op = "sigmoid"},
                              {.op = "multiply", .by = "conv"}}));
}

TEST_CASE("Residuals are passed to each execute", "[tails]") {
  Problem problem =
      small_layer(GENERATE(Operator::conv3d, Operator::conv_transpose3d, Operator::none),
                  {{.op = "multiply", .by = "gate"},
                   {.op = "add", .by = "skip"},
                   {.op = "instance_norm"},
                   {.op = "subtract", .by = "skip"}});
  problem.operands = {{"gate", {6, 1, 1, 1}}, {"skip", {2, 6, 5, 7, 19}}};
  problem.inputs = {"gate", "skip"};
  check_tail(problem);
}

TEST_CASE("A head runs before the convolution and its padding", "[tails]") {
  Problem problem = small_layer(GENERATE(Operator::conv3d, Operator::conv_transpose3d));
  problem.head = {{.op = "avg_pool3d", .kernel_size = 2}};
  check_tail(problem);
  problem.head = {{.op = "add", .by = "offset"}};
  problem.operands = {{"offset", {3, 1, 1, 1}}};
  check_tail(problem);
  problem.head = {{.op = "instance_norm"}, {.op = "sigmoid"}};
  problem.tail = {{.op = "group_norm", .num_groups = 3}, {.op = "relu"}};
  check_tail(problem);
}

TEST_CASE("Axes keep their names when others are dropped", "[tails]") {
  Problem problem = small_layer(GENERATE(Operator::conv3d, Operator::none),
                                {{.op = "max", .over = "d"},
                                 {.op = "multiply", .by = "per_channel"},
                                 {.op = "softmax", .over = "h"},
                                 {.op = "sum", .over = "n"},
                                 {.op = "layer_norm", .over = "w", .weight = "per_column"},
                                 {.op = "min", .over = "c"},
                                 {.op = "add", .by = "per_column"}});
  problem.operands = {{"per_channel", {6, 1, 1}}, {"per_column", {19}}};
  check_tail(problem);
}

TEST_CASE("Norms and pools go by position when axes are dropped", "[tails]") {
  const Step drop{.op = "max", .over = GENERATE("c", "h")};
  for (const Step& step : {Step{.op = "instance_norm"}, Step{.op = "batch_norm"},
                           Step{.op = "group_norm"}, Step{.op = "avg_pool3d", .kernel_size = 2}}) {
    check_tail(small_layer(Operator::conv3d, {drop, step}));
  }
}

TEST_CASE("An operand widens an axis of extent 1", "[tails]") {
  Problem problem = small_layer(Operator::conv3d, {{.op = "max", .over = "ch", .keepdim = true},
                                                   {.op = "add", .by = "wide"},
                                                   {.op = "instance_norm"}});
  problem.operands = {{"wide", {4, 1, 3, 1}}};
  check_tail(problem);
}

TEST_CASE("Pools and norms one after another", "[tails]") {
  Problem problem = small_layer(GENERATE(Operator::conv3d, Operator::conv_transpose3d),
                                {{.op = "batch_norm"},
                                 {.op = "max_pool3d", .kernel_size = {1, 2, 2}},
                                 {.op = "group_norm", .num_groups = 2},
                                 {.op = "gelu"},
                                 {.op = "avg_pool3d", .kernel_size = 2, .stride = PerAxis(1)},
                                 {.op = "instance_norm"},
                                 {.op = "softmax", .over = "c"}});
  check_tail(problem);
  problem.stride = {1, 1, 2};
  check_tail(problem);
}

TEST_CASE("A tail of 60 steps", "[tails]") {
  Problem problem = small_layer(Operator::conv3d);
  problem.operands = {{"shift", {6, 1, 1, 1}}};
  for (int round = 0; round < 15; ++round) {  // each round shrinks the error of those before it
    problem.tail.push_back({.op = "tanh"});
    problem.tail.push_back({.op = "multiply", .by = 0.5});
    problem.tail.push_back({.op = "add", .by = "shift"});
    problem.tail.push_back({.op = "add", .by = "conv"});
  }
  check_tail(problem);
}

TEST_CASE("No steps and no convolution copy the input", "[tails]") {
  check(small_layer(Operator::none), {Setup{.input = Layout::left}});
}

}  // namespace
}  // namespace voxfuse::test
