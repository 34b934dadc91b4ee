// Graphs that run block by block within a budget, against the reference.
#include "core/harness/streamed.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <functional>
#include <span>
#include <string>

#include "core/harness/difference.hpp"
#include "core/harness/networked.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

constexpr std::size_t ample_bytes = std::size_t{1} << 30U;

StreamRun check_within(std::size_t budget, const Model& model, const Setup& setup = {}) {
  StreamRun run = stream_model(model, setup, budget);
  INFO(run.description);
  for (std::size_t port = 0; port < run.outputs.size(); ++port) {
    INFO("output " << port);
    const Array& expected = model.nodes()[model.outputs()[port]].value;
    CHECK(contract_breach(run.outputs[port], expected, bound_for(model, setup.math)) ==
          std::string{});
  }
  CHECK(run.miswritten == 0);
  CHECK(run.peak_bytes > 0);
  CHECK(run.peak_bytes <= run.memory_bytes);
  CHECK(run.memory_bytes <= budget);
  CHECK(std::ranges::adjacent_find(run.progress, std::greater{}) == run.progress.end());
  CHECK(run.progress.back() == 1);
  return run;
}

/// In the smallest blocks, of which there must be several.
StreamRun check_least(const Model& model, const Setup& setup = {}) {
  StreamRun run = check_within(least_budget(model, setup), model, setup);
  INFO(run.description);
  CHECK(run.progress.size() > 4);
  return run;
}

/// Returns the run with the least.
StreamRun check_three_budgets(const Model& model) {
  StreamRun run = check_least(model);
  const std::size_t least = run.memory_bytes;
  const std::size_t most = check_within(ample_bytes, model).memory_bytes;
  CHECK(most > least);
  check_within(least + (most - least) / 4, model);
  return run;
}

Model one_layer(const Extents& input, const Problem& layer) {
  Model model;
  model.output(model.layer(model.input(input), layer));
  return model;
}

int same_size_layer(Model& model, int x, std::int64_t channels, std::int64_t stride = 1) {
  return model.layer(x, {.out_channels = channels, .stride = stride, .padding = 1});
}

Model small_unet(Precision precision, const Extents& input) {
  Model model(precision);
  const auto block = [&](int x, std::int64_t channels, std::int64_t stride = 1) {
    return model.norm(same_size_layer(model, x, channels, stride), 0, {{.op = "leaky_relu"}});
  };
  const int skip = block(block(model.input(input), 4), 4);
  const int up =
      model.layer(block(skip, 8, 2),
                  {.op = Operator::conv_transpose3d, .out_channels = 4, .kernel = 2, .stride = 2});
  const int joined = model.move({up, skip}, {.op = "concat", .axis = 1});
  model.output(model.layer(block(joined, 4), {.out_channels = 3, .kernel = 1}));
  return model;
}

TEST_CASE("A transposed convolution streams in one sweep", "[stream]") {
  const StreamRun run = check_three_budgets(one_layer(
      {2, 8, 9, 10, 13},
      {.op = Operator::conv_transpose3d, .out_channels = 16, .kernel = {3, 5, 5}, .bias = false}));
  CHECK(count_of(run.description, "sweep") == 1);
  CHECK(run.scratch_bytes == 0);
}

TEST_CASE("A cheap convolution before a norm runs twice, and is not stored", "[stream]") {
  const Step multiply{.op = "multiply", .by = "multiplier"};
  const StreamRun run = check_three_budgets(
      one_layer({2, 3, 12, 15, 20}, {.out_channels = 16,
                                     .tail = {multiply,
                                              {.op = "instance_norm"},
                                              {.op = "clamp", .min = -1, .max = 1},
                                              multiply,
                                              {.op = "max", .over = "c"}},
                                     .operands = {{"multiplier", {16, 1, 1, 1}}}}));
  CHECK(count_of(run.description, "sweep") == 2);
  CHECK(run.scratch_bytes == 0);
}

TEST_CASE("A dear convolution before a norm is stored, in the sweep that summarises it",
          "[stream]") {
  const StreamRun run = check_least(one_layer(
      {1, 32, 8, 8, 9}, {.out_channels = 4, .padding = 1, .tail = {{.op = "instance_norm"}}}));
  CHECK(count_of(run.description, "sweep") == 2);
  // A GPU may rather compute it again.
  if (runs_on_host({})) CHECK(run.scratch_bytes == sizeof(float) * 4 * 8 * 8 * 9);
}

TEST_CASE("A row of norms is stored every few, and not applied again from its start", "[stream]") {
  Model model;
  int x = same_size_layer(model, model.input({1, 1, 5, 6, 9}), 2);
  for (int i = 0; i < 10; ++i) x = model.steps(x, {{.op = "instance_norm"}, {.op = "tanh"}});
  model.output(x);
  const StreamRun run = check_least(model);
  CHECK(count_of(run.description, "sweep") == 11);
  CHECK(count_of(run.description, "store") == 3);
}

TEST_CASE("A strided layer with a pool streams", "[stream]") {
  check_three_budgets(one_layer(
      {1, 3, 19, 22, 27}, {.out_channels = 8,
                           .stride = 2,
                           .padding = 1,
                           .tail = {{.op = "relu"}, {.op = "max_pool3d", .kernel_size = 2}}}));
}

TEST_CASE("A U-Net streams with the whole volume's statistics", "[stream]") {
  const StreamRun run = check_three_budgets(small_unet(Precision::float32, {2, 1, 10, 12, 18}));
  if (runs_on_host({})) CHECK(run.scratch_bytes > 0);
}

TEST_CASE("Streams of every element type and math mode", "[stream]") {
  const Extents input{1, 2, 4, 8, 12};
  for (const Precision precision : {Precision::float64, Precision::float16, Precision::bfloat16})
    check_least(small_unet(precision, input));
  for (const Math math : {Math::tf32, Math::fp16, Math::bf16})
    check_least(small_unet(Precision::float32, input), {.math = math});
}

TEST_CASE("Blocks meet each padding mode, at the ends of the volume alone", "[stream]") {
  const std::string mode = GENERATE("zeros", "reflect", "replicate", "circular");
  INFO(mode);
  Model model;
  const Problem layer{
      .out_channels = 3, .padding = {1, 2, 6}, .dilation = {1, 2, 3}, .padding_mode = mode};
  const int x = model.layer(model.layer(model.input({1, 2, 7, 9, 10}), layer), layer);
  model.output(model.move(
      {x}, {.op = "pad", .mode = mode, .before = {0, 0, 9, -1, 2}, .after = {0, 0, 1, 3, 0}}));
  check_least(model);
}

TEST_CASE("Blocks cut the phases of transposed convolutions, and the windows of pools",
          "[stream]") {
  const Extents input{1, 2, 9, 10, 11};
  check_least(one_layer(input, {.op = Operator::conv_transpose3d,
                                .out_channels = 3,
                                .kernel = {4, 3, 2},
                                .stride = {2, 1, 3},
                                .padding = {1, 1, 0},
                                .output_padding = {1, 0, 2},
                                .dilation = {1, 2, 1}}));
  for (const char* op : {"max_pool3d", "avg_pool3d"}) {
    for (const bool counts_padding : {false, true}) {
      const Step pool{.op = op,
                      .kernel_size = 3,
                      .stride = PerAxis{1, 2, 2},
                      .padding = {1, 1, 0},
                      .ceil_mode = true,
                      .count_include_pad = counts_padding};
      check_least(one_layer({1, 2, 9, 10, 12}, {.out_channels = 3, .padding = 1, .tail = {pool}}));
    }
  }
}

TEST_CASE("Resizes, gathers and a pixel shuffle stream", "[stream]") {
  Model model;
  const int x = same_size_layer(model, model.input({1, 2, 5, 6, 9}), 8);
  SECTION("resize") {
    model.output(model.move({x}, {.op = "resize", .scales = {1, 1, 2, 2, 2}, .mode = "linear"}));
    model.output(model.move({x}, {.op = "resize", .shape = {1, 8, 13, 4, 11}, .mode = "nearest"}));
  }
  SECTION("gather") {
    const int deep =
        model.move({x}, {.op = "gather", .axis = 2, .positions = {0, 0, 1, 2, 2, 3, 4, 4, 0}});
    model.output(model.move({deep}, {.op = "gather", .axis = 1, .positions = {7, 0, 3}}));
    model.output(model.move({deep}, {.op = "gather", .axis = 3, .positions = {5, 1, 2, 0, 4, 4}}));
  }
  SECTION("pixel shuffle") {
    const int split = model.move({x}, {.op = "reshape", .shape = {1, 1, 2, 2, 2, 5, 6, 9}});
    const int mixed = model.move({split}, {.op = "transpose", .order = {0, 1, 5, 2, 6, 3, 7, 4}});
    model.output(model.move({mixed}, {.op = "reshape", .shape = {1, 1, 10, 12, 18}}));
  }
  check_least(model);
}

TEST_CASE("Reductions and softmax over all or some voxel axes stream", "[stream]") {
  const Step step = GENERATE(
      Step{.op = "mean", .over = "dhw"}, Step{.op = "sum", .over = "cdhw"},
      Step{.op = "max", .over = "dhw", .keepdim = true}, Step{.op = "min", .over = "ncdhw"},
      Step{.op = "logsumexp", .over = "dhw"}, Step{.op = "softmax", .over = "dhw"},
      Step{.op = "subtract_mean", .over = "dhw"}, Step{.op = "group_norm", .num_groups = 2},
      Step{.op = "batch_norm"}, Step{.op = "layer_norm", .over = "cdhw"},
      Step{.op = "mean", .over = "d"}, Step{.op = "max", .over = "hw"},
      Step{.op = "softmax", .over = "w"}, Step{.op = "layer_norm", .over = "w"});
  INFO(step.op << " over " << step.over);
  // Deep enough to outweigh a GPU engine's tables, where only d can be cut.
  check_least(one_layer({2, 2, 81, 9, 10},
                        {.out_channels = 4, .padding = 1, .tail = {{.op = "sigmoid"}, step}}));
}

TEST_CASE("A head without voxels gates the volume, and is an output too", "[stream]") {
  Model model;
  const int x = same_size_layer(model, model.input({2, 2, 8, 9, 10}), 4);
  const int scores = model.linear(model.steps(x, {{.op = "mean", .over = "dhw"}}), 4);
  const int gate = model.move({scores}, {.op = "reshape", .shape = {2, 4, 1, 1, 1}});
  model.output(scores);
  model.output(x);
  model.output(model.steps(x, {{.op = "multiply", .by = "other"}}, gate));
  const int pooled = model.steps(x, {{.op = "avg_pool3d", .kernel_size = 4}});
  model.output(model.linear(model.move({pooled}, {.op = "reshape", .shape = {2, 32}}), 3));
  check_least(model);
}

TEST_CASE("Constants that vary by voxel are read block by block", "[stream]") {
  Model model;
  const int x =
      model.layer(model.input({1, 2, 12, 14, 16}), {.out_channels = 2,
                                                    .padding = 1,
                                                    .tail = {{.op = "multiply", .by = "mask"}},
                                                    .operands = {{"mask", {12, 1, 16}}}});
  model.output(model.move({x, model.constant({1, 1, 12, 14, 16})}, {.op = "concat", .axis = 1}));
  check_least(model, {.operands = Layout::left});
  check_least(model, {.constants_on_host = true, .constant_precision = Precision::float64});
}

TEST_CASE("Statistics over blocks keep NaN to its channel, and survive a large mean", "[stream]") {
  Model source;
  Array values = source.nodes()[source.input({1, 3, 8, 12, 16})].value;
  // Each value and each channel's mean is exact in float, but not the means of the blocks.
  for_each_index({3, 4, 12, 16}, [&](const Extents& index, std::size_t /*position*/) {
    double& value = values.at({0, index[0], index[1], index[2], index[3]});
    const double offset = std::round(value * 64) / 64;
    value = 4096 + offset;
    values.at({0, index[0], index[1] + 4, index[2], index[3]}) = 4096 - offset;
  });
  values.at({0, 1, 5, 2, 9}) = NAN;
  Model model;
  const int x = model.input(values);
  model.output(model.steps(x, {{.op = "instance_norm"}}));
  model.output(model.steps(x, {{.op = "max", .over = "dhw"}}));
  model.output(model.steps(x, {{.op = "softmax", .over = "dhw"}}));
  check_least(model);
}

TEST_CASE("The least budget is the least, and its runs repeat exactly", "[stream]") {
  const Model model = small_unet(Precision::float32, {1, 1, 8, 8, 12});
  const std::size_t least = least_budget(model, {});
  CHECK(least_budget(model, {}, least - 1) == least);
  const StreamRun first = stream_model(model, {}, least);
  const StreamRun second = stream_model(model, {}, least);
  CHECK(std::ranges::equal(std::as_bytes(std::span(first.outputs[0].values)),
                           std::as_bytes(std::span(second.outputs[0].values))));
}

TEST_CASE("Random networks stream", "[stream]") {
  const char* asked = std::getenv("VOXFUSE_TEST_SEEDS");  // NOLINT(concurrency-mt-unsafe)
  const auto seeds = std::max<std::uint64_t>(200, asked != nullptr ? std::stoull(asked) : 0);
  for (std::uint64_t seed = 0; seed < seeds; ++seed) {
    INFO("seed " << seed);
    const Model model =
        random_model(seed, seed % 11 == 0 ? Precision::float64 : Precision::float32);
    const Setup setup{.operands = static_cast<Layout>(seed % 5)};
    const std::size_t least = least_budget(model, setup);
    check_within(seed % 3 == 0 ? 2 * least : least, model, setup);
  }
}

}  // namespace
}  // namespace voxfuse::test
