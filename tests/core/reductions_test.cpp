// Passes that store nothing, and end in moments or in a reduction over channels or voxel axes.
#include <cstddef>
#include <cstdint>
#include <vector>

#include "core/harness/check.hpp"
#include "core/harness/samples.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

/// The tail of `norm_max` has a pass that ends in moments and one that ends in a max.
Problem few_channel_layer(Operator op, std::int64_t in_channels, std::int64_t out_channels) {
  Problem problem = norm_max(op, {2, in_channels, 4, 7, 19}, out_channels);
  problem.padding = 1;
  return problem;
}

void check_recomputed(const Problem& problem, const Tensors& tensors) {
  check(problem, tensors, {{.intermediate = Reuse::recompute}});
}

TEST_CASE("Moments, and a max, min or sum over channels, for few input channels", "[reductions]") {
  const std::int64_t in_channels = GENERATE(1, 2, 3, 4, 5);
  const std::vector<const char*> reducers{"max", "min", "sum", "mean"};
  auto turn = static_cast<std::size_t>(in_channels);
  for (const std::int64_t out_channels : {1, 7, 8, 16, 17, 24, 32, 33, 64, 70}) {
    Problem problem = few_channel_layer(
        ++turn % 3 == 0 ? Operator::conv_transpose3d : Operator::conv3d, in_channels, out_channels);
    problem.tail.back().op = reducers[turn % reducers.size()];
    check_recomputed(problem, draw_tensors(problem));
  }
}

TEST_CASE("Moments and reductions over several tiles, phases and groups", "[reductions]") {
  const Operator op = GENERATE(Operator::conv3d, Operator::conv_transpose3d);
  for (const PerAxis stride : {PerAxis(1), PerAxis(2), PerAxis(1, 2, 3)}) {
    for (const std::int64_t groups : {1, 2}) {
      Problem problem = tiled_layer(op, {{.op = "batch_norm"}, {.op = "min", .over = "c"}}, stride);
      problem.groups = groups;
      problem.out_channels = 6;
      check_recomputed(problem, draw_tensors(problem));
      problem.tail = {{.op = "leaky_relu"}, {.op = "sum", .over = "c"}};
      check_schedules(problem);
      problem.tail = {{.op = "subtract", .by = 9.0}, {.op = "max", .over = "c"}};
      check_schedules(problem);
    }
  }
}

TEST_CASE("Moments of values near 1e20 and 1e-20", "[reductions]") {
  Problem problem =
      few_channel_layer(GENERATE(Operator::conv3d, Operator::conv_transpose3d), 3, 10);
  problem.bias = false;
  const double multiplier = GENERATE(1.0, 1e20, -1e-20);
  problem.tail.front().by = multiplier;
  problem.tail[1].eps = GENERATE(0.0, 1e-5);
  for (const double factor : {1e20, 1.0, 1e-20}) {
    // The result itself would be out of float's range.
    if (factor < 1 && multiplier < 0 && problem.tail[1].eps > 0) continue;
    check(problem, with_input_times(problem, factor), both_intermediates());
  }
}

TEST_CASE("NaN and infinity in moments and in reductions over channels", "[reductions]") {
  Problem problem =
      few_channel_layer(GENERATE(Operator::conv3d, Operator::conv_transpose3d), 3, 10);
  const double value = GENERATE(not_a_number, infinity);
  check_recomputed(problem, with_spoilt_voxels(problem, value));
  for (const char* op : {"max", "min", "sum", "logsumexp"}) {
    problem.tail = {{.op = op, .over = "c"}};
    check_schedules(problem, with_spoilt_voxels(problem, value));
  }
}

TEST_CASE("Reductions over some voxel axes, longer than a window or not", "[reductions]") {
  Problem problem{.op = GENERATE(Operator::conv3d, Operator::conv_transpose3d),
                  .out_channels = 3,
                  .stride = GENERATE(1, 2, 3),
                  .padding = 1};
  const std::int64_t stride = problem.stride[0];
  const auto extent = [&](std::int64_t outputs) {
    return problem.op == Operator::conv3d ? (outputs - 1) * stride + 1 : (outputs - 1) / stride + 1;
  };
  problem.input = {2, 1, extent(37), extent(7), extent(19)};
  for (const Step& step : Steps{{.op = "min", .over = "d"},
                                {.op = "mean", .over = "h"},
                                {.op = "sum", .over = "w"},
                                {.op = "mean", .over = "nd"},
                                {.op = "max", .over = "chw"}}) {
    problem.tail = {step};
    check_schedules(problem);
  }
  check_schedules(problem, with_spoilt_voxels(problem, not_a_number));
}

TEST_CASE("A mean over an empty batch is NaN, and a sum is zero", "[reductions]") {
  Problem problem = small_layer(GENERATE(Operator::conv3d, Operator::none));
  problem.input[0] = 0;
  for (const char* op : {"mean", "sum"}) {
    for (const char* over : {"n", "nc", "nd", "nchw", "ndhw"}) {
      problem.tail = {{.op = "relu"}, {.op = op, .over = over}};
      check(problem);
    }
  }
}

TEST_CASE("Reductions keep the convolution's result out of memory", "[reductions]") {
  check_fusion(tiled_layer(Operator::conv3d, {{.op = "max", .over = "c"}}), 1,
               {"max across channels to output"});
  check_fusion(tiled_layer(Operator::conv3d, {{.op = "min", .over = "d"}}), 1,
               {"min in windows of (9, 1, 1) to output"});
  check_fusion(tiled_layer(Operator::conv_transpose3d, {{.op = "mean", .over = "hw"}}, 2), 2,
               {"sum in windows of (1, 1, 16)"});
}

}  // namespace
}  // namespace voxfuse::test
