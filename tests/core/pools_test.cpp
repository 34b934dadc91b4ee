// Pools whose windows tile the volume, which run in the pass before them.
#include <cstdint>
#include <string>

#include "core/harness/check.hpp"
#include "core/harness/samples.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

Step pool(const char* op, PerAxis size) { return {.op = op, .kernel_size = size}; }

TEST_CASE("Windows that do and do not match the stride", "[pools]") {
  const Operator op = GENERATE(Operator::conv3d, Operator::conv_transpose3d);
  const PerAxis stride = GENERATE(PerAxis(1), PerAxis(2), PerAxis(3), PerAxis(3, 1, 2));
  for (const PerAxis size : {PerAxis(2), PerAxis(3), PerAxis(6, 1, 4), PerAxis(1, 6, 1)}) {
    check_schedules(tiled_layer(op, {pool("max_pool3d", size)}, stride));
    check_schedules(tiled_layer(op, {{.op = "tanh"}, pool("avg_pool3d", size)}, stride));
  }
}

TEST_CASE("Windows as long as an axis, and larger than a tile", "[pools]") {
  const Operator op = GENERATE(Operator::conv3d, Operator::conv_transpose3d, Operator::none);
  for (const PerAxis size : {PerAxis(9, 1, 1), PerAxis(1, 13, 1), PerAxis(1, 1, 37),
                             PerAxis(8, 8, 16), PerAxis(2, 12, 36), PerAxis(9, 13, 37)}) {
    check_schedules(tiled_layer(op, {{.op = "relu"}, pool("avg_pool3d", size)}));
  }
  Problem deep = small_layer(op, {pool("max_pool3d", {GENERATE(64, 65), 2, 2})});
  deep.input = {1, 2, 131, 3, 9};
  check_schedules(deep);
}

TEST_CASE("A fused pool over any number of channels and groups", "[pools]") {
  const Operator op = GENERATE(Operator::conv3d, Operator::conv_transpose3d);
  for (const std::int64_t stride : {1, 2}) {
    // All values are negative, so a zero from outside the volume or the channels would win.
    Problem problem = small_layer(op, {{.op = "subtract", .by = 9.0}, pool("max_pool3d", 2)});
    problem.stride = stride;
    problem.input = {1, 4, 4, 5, 11};
    for (const std::int64_t channels : {1, 17, 33, 70}) {
      problem.out_channels = channels;
      check_schedules(problem);
    }
    problem.groups = 2;
    check_schedules(problem);
    problem.input[1] = 40;
    problem.groups = 1;
    problem.out_channels = 24;
    check_schedules(problem);
  }
}

TEST_CASE("A fused pool gathers in an output of any layout and precision", "[pools]") {
  Problem problem = tiled_layer(Operator::conv_transpose3d, {pool("avg_pool3d", {4, 2, 2})}, 2);
  problem.output_padding = 1;
  problem.precision = GENERATE(Precision::float32, Precision::float64);
  check(problem, {{.output = Layout::left},
                  {.output = Layout::channels_last},
                  {.output = Layout::ghost_cells},
                  {.output = Layout::every_other}});
}

TEST_CASE("Phases that no tap reaches take part in a pool", "[pools]") {
  Problem problem =
      small_layer(Operator::conv_transpose3d, {pool(GENERATE("max_pool3d", "avg_pool3d"), 3)});
  problem.kernel = {1, 2, 2};
  problem.stride = 3;
  check_schedules(problem);
}

TEST_CASE("NaN and infinity reach their own windows, and none from a dropped voxel", "[pools]") {
  const Operator op = GENERATE(Operator::conv3d, Operator::conv_transpose3d, Operator::none);
  for (const char* kind : {"max_pool3d", "avg_pool3d"}) {
    const Problem problem = tiled_layer(op, {pool(kind, 2)}, op == Operator::conv3d ? 1 : 2);
    for (const double value : {not_a_number, infinity, -infinity}) {
      check_schedules(problem, with_spoilt_voxels(problem, value));
    }
  }
}

TEST_CASE("Consecutive pools merge only if they tile and are of one kind", "[pools]") {
  const Operator op = GENERATE(Operator::conv3d, Operator::conv_transpose3d);
  const auto merges = [&](const Step& first, const Step& second) {
    const Problem problem = tiled_layer(op, {first, second}, op == Operator::conv3d ? 1 : 2);
    check_schedules(problem);
    const std::string description = host_plan(problem, draw_tensors(problem))->describe();
    return description.find("into the pool before it") != std::string::npos;
  };
  CHECK(merges(pool("max_pool3d", 2), pool("max_pool3d", 3)));
  CHECK(merges(pool("avg_pool3d", {2, 1, 4}), pool("avg_pool3d", {1, 2, 2})));
  CHECK_FALSE(merges(pool("max_pool3d", 2), pool("avg_pool3d", 2)));
  CHECK_FALSE(merges(pool("avg_pool3d", 2), {.op = "avg_pool3d", .kernel_size = 2, .padding = 1}));
  CHECK_FALSE(
      merges({.op = "max_pool3d", .kernel_size = 3, .stride = PerAxis(2)}, pool("max_pool3d", 2)));
}

TEST_CASE("The second of two merged pools is refused by its own position", "[pools]") {
  const Problem problem =
      small_layer(Operator::conv3d, {pool("max_pool3d", 2), pool("max_pool3d", 3)});
  check_refusal([&] { (void)make_plan(problem, draw_tensors(problem)); }, "tail",
                {"step 2", "(2, 6, 2, 3, 9)"});
}

TEST_CASE("With no limit, the planner fuses a pool whose windows waste no tile", "[pools]") {
  Problem problem = small_layer(Operator::conv3d, {pool("max_pool3d", 2)});
  problem.input = {2, 3, 8, 16, 32};
  CHECK(host_plan(problem, draw_tensors(problem))->workspace_bytes() == 0);
}

TEST_CASE("A tiling pool keeps the convolution's result out of memory", "[pools]") {
  check_fusion(tiled_layer(Operator::conv3d, {{.op = "relu"}, pool("max_pool3d", 2)}), 1,
               {"max in windows of (2, 2, 2) to output", "writes 17.3 kB"});
  check_fusion(tiled_layer(Operator::conv_transpose3d,
                           {pool("avg_pool3d", 2), pool("avg_pool3d", 2), {.op = "gelu"}}, 2),
               2, {"sum in windows of (4, 4, 4)"});
}

}  // namespace
}  // namespace voxfuse::test
