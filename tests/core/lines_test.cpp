// Softmax, layer norm and subtract_mean over the channels or a row, which run within a slice.
#include <cstdint>

#include "core/harness/check.hpp"
#include "core/harness/samples.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

Steps line_steps(const char* over) {
  return {{.op = "softmax", .over = over},
          {.op = "layer_norm", .over = over},
          {.op = "subtract_mean", .over = over}};
}

TEST_CASE("Lines over several tiles, under any stride", "[lines]") {
  const Operator op = GENERATE(Operator::conv3d, Operator::conv_transpose3d);
  const PerAxis stride = GENERATE(PerAxis(1), PerAxis(2), PerAxis(2, 3, 1));
  for (const Step& step : line_steps(GENERATE("c", "w"))) {
    check_schedules(tiled_layer(op, {step}, stride));
  }
}

TEST_CASE("Lines of any number of channels, also across groups", "[lines]") {
  Problem problem{.op = GENERATE(Operator::conv3d, Operator::conv_transpose3d),
                  .input = {1, 4, 3, 5, 13},
                  .padding = 1};
  for (const Step& step : line_steps("c")) {
    problem.tail = {step};
    for (const std::int64_t channels : {1, 7, 16, 33, 64, 70, 130, 300}) {
      problem.out_channels = channels;
      problem.groups = channels == 70 ? 2 : 1;
      check_schedules(problem);
    }
  }
}

TEST_CASE("Rows of any width", "[lines]") {
  Problem problem{
      .op = GENERATE(Operator::conv3d, Operator::none), .out_channels = 18, .padding = 1};
  for (const Step& step : line_steps("w")) {
    problem.tail = {step};
    for (const std::int64_t width : {1, 3, 8, 31, 33, 64, 129, 257, 500}) {
      problem.input = {1, 3, 2, 3, width};
      check_schedules(problem);
    }
  }
}

TEST_CASE("Lines between other steps, before a pool and before a norm", "[lines]") {
  Problem problem =
      tiled_layer(GENERATE(Operator::conv3d, Operator::conv_transpose3d, Operator::none),
                  {{.op = "layer_norm", .over = "w", .weight = "gamma", .bias = "beta"},
                   {.op = "gelu"},
                   {.op = "softmax", .over = "c"},
                   {.op = "max_pool3d", .kernel_size = 2}});
  problem.operands = {{"gamma", {37}}, {"beta", {37}}};
  check_schedules(problem);
  check_schedules(with_precision(problem, Precision::float64));
  problem.tail.back() = {.op = "instance_norm"};
  check(problem, both_intermediates());
}

TEST_CASE("NaN and infinity spoil their own lines alone", "[lines]") {
  for (const Step& step : line_steps(GENERATE("c", "w"))) {
    for (const Operator op : {Operator::conv3d, Operator::none}) {
      const Problem problem = small_layer(op, {step});
      for (const double value : {not_a_number, infinity, -infinity}) {
        check_schedules(problem, with_spoilt_voxels(problem, value));
      }
    }
  }
}

TEST_CASE("Lines of values near 1e20 and 1e-20, with no eps", "[lines]") {
  Problem problem =
      small_layer(Operator::conv3d, {{.op = "layer_norm", .over = GENERATE("c", "w"), .eps = 0}});
  problem.bias = false;
  for (const double factor : {1e20, 1e-20}) {
    check_schedules(problem, with_input_times(problem, factor));
  }
}

TEST_CASE("Lines need no pass of their own", "[lines]") {
  check_fusion(tiled_layer(Operator::conv_transpose3d, {{.op = "softmax", .over = "c"}}, 2), 1,
               {"softmax along channels"});
  check_fusion(tiled_layer(Operator::conv3d, {{.op = "layer_norm", .over = "w"},
                                              {.op = "subtract_mean", .over = "c"},
                                              {.op = "avg_pool3d", .kernel_size = 2}}),
               1, {"normalise along rows", "subtract mean along channels", "in windows of"});
}

}  // namespace
}  // namespace voxfuse::test
