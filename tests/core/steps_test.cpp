// Each step by itself.
#include <map>
#include <string>
#include <utility>

#include "core/harness/check.hpp"
#include "core/harness/samples.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

using Operands = std::map<std::string, Extents>;

/// After each operator and with none, in float and double, on a value of shape (2, 6, 5, 7, 19).
void check_step(const Step& step, const Operands& operands = {}) {
  for (const Operator op : {Operator::conv3d, Operator::conv_transpose3d, Operator::none}) {
    Problem problem = small_layer(op, {step});
    problem.operands = operands;
    check(problem, both_intermediates());
    if (op != Operator::conv_transpose3d) check(with_precision(problem, Precision::float64));
  }
}

TEST_CASE("Arithmetic with a number", "[steps]") {
  check_step({.op = GENERATE("add", "subtract", "multiply", "divide"), .by = GENERATE(0.3, -7.0)});
}

TEST_CASE("Arithmetic with a broadcast operand", "[steps]") {
  const Step step{.op = GENERATE("add", "subtract", "multiply", "divide"), .by = "operand"};
  for (const Extents& shape :
       {Extents{}, Extents{1}, Extents{19}, Extents{7, 1}, Extents{6, 1, 1, 1},
        Extents{2, 6, 1, 1, 1}, Extents{2, 1, 5, 1, 19}, Extents{2, 6, 5, 7, 19}}) {
    check_step(step, {{"operand", shape}});
  }
}

TEST_CASE("Activations", "[steps]") {
  const Step step{.op = GENERATE("relu", "leaky_relu", "gelu", "silu", "mish", "hardswish",
                                 "sigmoid", "tanh", "elu", "abs", "erf", "softplus", "softsign")};
  check_step(step);
  // These reach the bends of hardswish, and the range where a careless exponential overflows.
  for (const double scale : {5.0, 1000.0}) {
    check(small_layer(Operator::none, {{.op = "multiply", .by = scale}, step}));
  }
}

TEST_CASE("Functions that need a positive argument or a small one", "[steps]") {
  const Step step{.op = GENERATE("log", "sqrt", "reciprocal", "exp")};
  const Steps positive{{.op = "abs"}, {.op = "add", .by = 0.25}, step};
  check(small_layer(Operator::conv3d, positive));
  check(with_precision(small_layer(Operator::none, positive), Precision::float64));
  for (const double scale : {1e-20, 1.0, step.op == "exp" ? 8.0 : 1e20}) {
    check(small_layer(Operator::none,
                      {positive[0], positive[1], {.op = "multiply", .by = scale}, step}));
  }
  // NaN below zero, and infinity at it.
  check(small_layer(Operator::none, {step}));
  check(small_layer(Operator::none, {{.op = "relu"}, {.op = "abs"}, step}));
}

TEST_CASE("Elu and softplus keep small results accurate", "[steps]") {
  check_step({.op = "elu", .alpha = GENERATE(1.7, 0.0)});
  check(small_layer(Operator::none, {{.op = "multiply", .by = 1e-5}, {.op = "elu"}}));
  check(small_layer(Operator::none, {{.op = "subtract", .by = 12.0}, {.op = "softplus"}}));
}

TEST_CASE("Prelu with a slope for each channel, for each element or for all", "[steps]") {
  check_step({.op = "prelu", .by = 0.3});
  for (const Extents& shape : {Extents{1}, Extents{6, 1, 1, 1}, Extents{2, 6, 5, 7, 19}}) {
    check_step({.op = "prelu", .by = "slope"}, {{"slope", shape}});
  }
}

TEST_CASE("Pools with ceil_mode, uneven padding, and means that leave the padding out", "[steps]") {
  Step step{.op = GENERATE("max_pool3d", "avg_pool3d")};
  for (const auto& [size, stride, before, after] :
       {std::array{2, 2, 0, 0}, {3, 2, 1, 1}, {2, 2, 0, 1}, {4, 3, 2, 0}, {2, 3, 1, 1}}) {
    step.kernel_size = size;
    step.stride = stride;
    step.padding = before;
    step.padding_end = after;
    for (const int options : {0, 1, 2, 3}) {
      step.ceil_mode = options % 2 == 1;
      step.count_include_pad = options < 2;
      check(small_layer(options == 1 ? Operator::conv3d : Operator::none, {step}));
    }
  }
}

TEST_CASE("Leaky relu with any slope", "[steps]") {
  check_step({.op = "leaky_relu", .negative_slope = GENERATE(0.0, 0.2, 3.0, -0.5)});
}

TEST_CASE("Clamp on one side or both", "[steps]") {
  check_step({.op = "clamp", .min = -0.3, .max = 0.7});
  check_step({.op = "clamp", .min = 0.1});
  check_step({.op = "clamp", .max = -0.1});
}

TEST_CASE("Pools: plain, overlapping, sparse and padded", "[steps]") {
  const std::string op = GENERATE("max_pool3d", "avg_pool3d");
  check_step({.op = op, .kernel_size = 2});
  check_step({.op = op, .kernel_size = {1, 3, 4}});
  check_step({.op = op, .kernel_size = {5, 7, 19}});
  check_step({.op = op, .kernel_size = 3, .stride = PerAxis(1, 2, 2)});
  check_step({.op = op, .kernel_size = 2, .stride = PerAxis(3)});
  check_step({.op = op, .kernel_size = 3, .stride = PerAxis(2), .padding = 1});
  check_step({.op = op, .kernel_size = {2, 2, 5}, .padding = {1, 0, 2}});
}

TEST_CASE("Reductions over any axes", "[steps]") {
  const std::string op = GENERATE("sum", "mean", "max", "min", "logsumexp");
  for (const char* over : {"n", "c", "d", "h", "w", "wc", "nh"}) {
    check_step({.op = op, .over = over, .keepdim = true});
    check_step({.op = op, .over = over});
  }
}

TEST_CASE("Reductions over whole volumes, down to one number", "[steps]") {
  const Step step{.op = GENERATE("sum", "mean", "max", "min", "logsumexp"),
                  .over = GENERATE("dhw", "cdhw", "ndhw", "ncdhw"),
                  .keepdim = GENERATE(false, true)};
  for (const Operator op : {Operator::conv3d, Operator::none}) {
    // A sum of positive values, which does not cancel.
    const Problem problem = small_layer(op, {{.op = "sigmoid"}, step});
    check(problem);
    check(with_precision(problem, Precision::float64));
  }
}

TEST_CASE("Softmax and subtract_mean over any axes", "[steps]") {
  check_step({.op = GENERATE("softmax", "subtract_mean"),
              .over = GENERATE("n", "c", "d", "w", "hc", "dhw", "ncdhw")});
}

TEST_CASE("Norms, with and without their parameters", "[steps]") {
  for (Step step : {Step{.op = "instance_norm"}, Step{.op = "group_norm", .num_groups = 1},
                    Step{.op = "group_norm", .num_groups = 2},
                    Step{.op = "group_norm", .num_groups = 6}, Step{.op = "batch_norm"},
                    Step{.op = "batch_norm", .running_mean = "mean", .running_var = "variance"}}) {
    const Operands operands{{"gain", {6}}, {"shift", {6}}, {"mean", {6}}, {"variance", {6}}};
    check_step(step, operands);
    step.weight = "gain";
    check_step(step, operands);
    step.bias = "shift";
    step.eps = 0.25;
    check_step(step, operands);
    step.weight.clear();
    check_step(step, operands);
  }
}

TEST_CASE("Layer norm, whose parameters follow the order of its axes", "[steps]") {
  for (const auto& [over, shape] :
       {std::pair{"w", Extents{19}}, std::pair{"c", Extents{6}}, std::pair{"hw", Extents{7, 19}},
        std::pair{"wc", Extents{19, 6}}, std::pair{"cdhw", Extents{6, 5, 7, 19}}}) {
    check_step({.op = "layer_norm", .over = over});
    check_step({.op = "layer_norm", .over = over, .weight = "gain", .bias = "shift", .eps = 0.25},
               {{"gain", shape}, {"shift", shape}});
  }
}

}  // namespace
}  // namespace voxfuse::test
