// Whole networks: their results, what is fused, and the memory that they take.
#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <string>

#include "core/harness/networked.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

const Step& residual() {
  static const Step step{.op = "add", .by = "other"};
  return step;
}

int conv(Model& model, int x, std::int64_t channels, std::int64_t stride = 1) {
  return model.layer(x, {.out_channels = channels, .stride = stride, .padding = 1});
}

/// Two levels, as in nnU-Net, on (2, 1, 8, 12, 20).
Model unet(Precision precision) {
  Model model(precision);
  const auto block = [&](int x, std::int64_t channels, std::int64_t stride = 1) {
    return model.norm(conv(model, x, channels, stride), 0, {{.op = "leaky_relu"}});
  };
  const int skip = block(block(model.input({2, 1, 8, 12, 20}), 8), 8);
  const int bottom = block(block(skip, 16, 2), 16);
  const int up = model.layer(
      bottom, {.op = Operator::conv_transpose3d, .out_channels = 8, .kernel = 2, .stride = 2});
  const int joined = model.move({up, skip}, {.op = "concat", .axis = 1});
  model.output(model.layer(block(block(joined, 8), 8), {.out_channels = 3, .kernel = 1}));
  return model;
}

/// Blocks that start with their norm, as in SegResNet.
Model resnet(Precision precision) {
  Model model(precision);
  const auto half = [&](int x) {
    return conv(model, model.norm(x, 4, {{.op = "relu"}}), model.shape(x)[1]);
  };
  const auto block = [&](int x) { return model.steps(x, {residual()}, half(half(x))); };
  const int skip = block(conv(model, model.input({1, 2, 8, 10, 18}), 8));
  const int bottom = model.layer(block(conv(model, skip, 16, 2)), {.out_channels = 8, .kernel = 1});
  const int up =
      model.move({bottom}, {.op = "resize", .scales = {1, 1, 2, 2, 2}, .mode = "linear"});
  model.output(block(model.steps(up, {residual()}, skip)));
  return model;
}

const std::vector<std::string>& loading_engines() {
  static const std::vector<std::string> names{"pointwise", "simd", "winograd", "pipelined"};
  return names;
}

TEST_CASE("A U-Net stores each convolution once and nothing else", "[network]") {
  const NetworkRun run = check(unet(Precision::float32));
  INFO(run.description);
  CHECK(count_of(run.description, "normalise in the loader") == 7);
  CHECK(count_of(run.description, "convolve") == 8);
  CHECK(count_of(run.description, "merge partials") == 6);
  CHECK(run.events.kernels.size() == 14);
  // The concatenation and one more tensor, and the partial statistics.
  constexpr std::size_t top_bytes = sizeof(float) * 2 * 8 * 8 * 12 * 20;
  CHECK(run.workspace_bytes < 3 * top_bytes + top_bytes / 8);
  CHECK_THAT(run.profiled.front(), contains("node1: convolve"));
}

TEST_CASE("An elementwise pass reads and writes part of a concatenation", "[network]") {
  Model model(GENERATE(Precision::float32, Precision::float16));
  const int x = conv(model, model.input({2, 3, 5, 9, 70}), GENERATE(8, 12));
  const int skip =
      model.steps(model.norm(conv(model, x, model.shape(x)[1]), 0, {}), {residual()}, x);
  const int other =
      model.steps(model.norm(conv(model, skip, model.shape(x)[1]), 0, {}), {residual()}, skip);
  model.output(conv(model, model.move({other, skip}, {.op = "concat", .axis = 1}), 2));
  const NetworkRun run = check(model, {.channels_last = true});
  INFO(run.description);
  CHECK(std::ranges::count(run.events.kernels, "voxfuse::elementwise") == 2);
}

TEST_CASE("A residual and the next norm's statistics share the convolution's pass", "[network]") {
  const NetworkRun run = check(resnet(Precision::float32));
  INFO(run.description);
  CHECK(count_of(run.description, "normalise in the loader") == 6);
  // Nine convolutions, six merges, the resize and the sum after it.
  CHECK(run.events.kernels.size() == 17);
  // Each sum is written over its residual, so a block takes two tensors.
  constexpr std::size_t top_bytes = sizeof(float) * 8 * 8 * 10 * 18;
  CHECK(run.workspace_bytes < 2 * top_bytes + top_bytes / 2);
}

TEST_CASE(
    "A residual is kept where the pass that stores reads its neighbours, or a later one needs it",
    "[network]") {
  const Steps tail = GENERATE(
      Steps{residual()}, Steps{residual(), {.op = "instance_norm"}, residual()},
      Steps{{.op = "instance_norm"}, residual()},
      Steps{residual(), {.op = "avg_pool3d", .kernel_size = 3, .stride = 1, .padding = 1}});
  for (const bool is_source : {false, true}) {
    Model model;
    const int x = conv(model, model.input({2, 2, 12, 20, 40}), 16);
    const int y = model.layer(is_source ? x : conv(model, x, 16),
                              {.out_channels = 16, .padding = 1, .tail = tail}, x);
    model.output(model.layer(y, {.out_channels = 1, .kernel = 1}));
    check(model);
    check(model, {{.math = Math::fp16}});
  }
}

TEST_CASE("Narrow convolutions of one value run as one", "[network]") {
  Model model;
  const int x = model.input({1, 14, 8, 12, 20});
  const auto head = [&](std::int64_t channels, std::int64_t padding, bool bias) {
    model.output(model.layer(x, {.out_channels = channels,
                                 .kernel = 5,
                                 .padding = padding,
                                 .bias = bias,
                                 .tail = {{.op = "softsign"}}}));
  };
  head(1, 2, false);
  head(1, 1, true);
  head(2, 2, true);
  check(model);
  const NetworkRun run = check(model, {{.without_engines = loading_engines()}});
  CHECK_THAT(run.description, contains("node1 and node3: (1, 14, 8, 12, 20) -> (1, 3, 8, 12, 20)"));
}

TEST_CASE("A convolution of repeated voxels runs on those that differ", "[network]") {
  struct Form {
    std::vector<double> scales;
    PerAxis kernel;
    PerAxis padding;
    std::int64_t groups;
  };
  const Form form =
      GENERATE(Form{{1, 1, 2, 2, 2}, 3, 1, 1}, Form{{1, 1, 1, 3, 2}, {1, 5, 4}, {0, 4, 0}, 2});
  const auto described = [&](const std::string& mode, std::int64_t stride) {
    Model model;
    const int x = model.input({2, 32, 4, 7, 18});
    const int up = model.move({x}, {.op = "resize", .scales = form.scales, .mode = mode});
    model.output(model.layer(up, {.out_channels = 24,
                                  .kernel = form.kernel,
                                  .stride = stride,
                                  .padding = form.padding,
                                  .groups = form.groups,
                                  .tail = {{.op = "relu"}}}));
    return check(model, {{.without_engines = {"winograd"}}}).description;
  };
  CHECK_THAT(described("nearest", 1), contains("conv_transpose3d") && !contains("resize"));
  CHECK_THAT(described("nearest", 2), contains("nearest resize"));
  CHECK_THAT(described("linear", 1), contains("linear resize"));
}

TEST_CASE("A norm keeps a pass of its own where no engine applies it", "[network]") {
  for (const Model& model : {unet(Precision::float32), resnet(Precision::float32)}) {
    const NetworkRun run = check(model, {.common = {.without_engines = loading_engines()}});
    CHECK(count_of(run.description, "in the loader") == 0);
  }
}

TEST_CASE("A plan applies a table itself if only engines that cannot are left", "[network]") {
  Model model;
  const int x = conv(model, model.input({2, 3, 8, 12, 20}), 8);
  const int joined =
      model.move({model.norm(x, 0, {{.op = "prelu", .by = "by_channel"}}), conv(model, x, 8)},
                 {.op = "concat", .axis = 1});
  // Winograd takes the layer, but not the softmax after it.
  model.output(model.layer(
      joined, {.out_channels = 8, .padding = 1, .tail = {{.op = "softmax", .over = "c"}}}));
  const NetworkRun run = check(model, {.common = {.without_engines = {"simd"}}});
  CHECK_THAT(run.description, contains("load | normalise | prelu | store to workspace"));
}

TEST_CASE("The loader's norm leaves the padding zero, in every way of staging",
          "[network][loader]") {
  const Problem layer = GENERATE(
      Problem{.out_channels = 16, .padding = 1},
      Problem{.out_channels = 8, .stride = 2, .padding = 2},
      Problem{.out_channels = 8, .stride = 3, .padding = 1},
      Problem{.out_channels = 8, .padding = 2, .padding_mode = "reflect"},
      Problem{.out_channels = 18, .padding = 1, .groups = 18},
      Problem{.op = Operator::conv_transpose3d, .out_channels = 4, .stride = 2, .padding = 1});
  Model model;
  const int x = conv(model, model.input({2, 2, 5, 9, 37}), 18);
  model.output(model.layer(model.norm(x, 0, {{.op = "prelu", .by = "by_channel"}}), layer));
  for (const bool channels_last : {false, true}) {
    const NetworkRun run =
        check(model, {{.without_engines = {"stencil", "winograd"}}, channels_last});
    CHECK_THAT(run.description, contains("normalise in the loader"));
    check(model, {{.math = Math::fp16}, channels_last});
    check(model, {.channels_last = channels_last});
  }
}

TEST_CASE("Long sums apply the norm as they load, whether or not a tile can be split",
          "[network][loader]") {
  const Problem layer = GENERATE(
      Problem{.out_channels = 32, .padding = 1},
      Problem{.out_channels = 40, .stride = 2, .padding = 2, .padding_mode = "replicate"},
      Problem{.out_channels = 32, .padding = 1, .groups = 2},
      Problem{
          .op = Operator::conv_transpose3d, .out_channels = 8, .kernel = 4, .stride = {2, 2, 1}});
  const bool has_nan = GENERATE(false, true);
  Model model;
  const int x = conv(model, model.input({2, 2, 4, 9, 21}), 84);
  int loaded = model.norm(x, 0, {{.op = "prelu", .by = "by_channel"}});
  // A part with no norm, as one would spread its NaN over the whole channel.
  Array other = model.nodes()[conv(model, x, 4)].value;
  if (has_nan) other.values[other.values.size() / 3] = NAN;
  loaded = model.move({loaded, model.input(other)}, {.op = "concat", .axis = 1});
  model.output(model.layer(loaded, layer));
  for (const bool channels_last : {false, true}) {
    for (const Math math : {Math::fp32, Math::tf32, Math::fp16}) {
      const NetworkSetup setup{
          {.math = math, .without_engines = {"portable", "mma", "tiled", "tiled_winograd"}},
          channels_last};
      check(model, setup);
      const std::string description = run_model(model, setup, false).description;
      INFO(description);
      if (count_of(description, "engine pipelined") > 1)
        CHECK(count_of(description, "normalise in the loader") == 1);
    }
  }
}

TEST_CASE("Networks in every layout, with a lent workspace", "[network]") {
  for (const Model& model : {unet(Precision::float32), resnet(Precision::float32)}) {
    for (const Layout layout :
         {Layout::left, Layout::channels_last, Layout::ghost_cells, Layout::every_other}) {
      check(model, {{.input = layout, .output = layout}, false, true});
      check(model, {{.output = layout, .output_planned = true}, true, true});
    }
  }
}

TEST_CASE("Large scattered inputs and outputs are transposed", "[network]") {
  Model model;
  model.output(model.layer(model.input({1, 2, 40, 41, 42}), {.out_channels = 2, .kernel = 1}));
  const NetworkRun run = check(model, {{.input = Layout::left, .output = Layout::left}, {}, true});
  CHECK(count_of(run.description, "transpose the") == 2);
  check(model, {{.input = Layout::left}});
}

TEST_CASE("Networks of every element type and math mode", "[network]") {
  for (const auto make : {unet, resnet}) {
    for (const Precision precision : {Precision::float64, Precision::float16, Precision::bfloat16})
      check(make(precision));
    const Model model = make(Precision::float32);
    const std::size_t wide_bytes = check(model, {{.math = Math::tf32}}).workspace_bytes;
    for (const Math math : {Math::fp16, Math::bf16}) {
      CHECK(check(model, {{.math = math}}).workspace_bytes < wide_bytes * 6 / 10);
      check(model, {{.math = math, .without_engines = loading_engines()}});
    }
  }
}

TEST_CASE("A network that times its candidates", "[network]") {
  check(unet(Precision::float32), {{.measures = true}});
}

TEST_CASE("Steps fuse however they were added, and values that are read again stay", "[network]") {
  Model model;
  const int x = conv(model, model.input({1, 3, 4, 5, 18}), 4);
  const int gated =
      model.steps(x, {{.op = "multiply", .by = "other"}}, model.steps(x, {{.op = "sigmoid"}}));
  conv(model, gated, 4);  // which no output needs
  model.output(model.steps(gated, {{.op = "max_pool3d", .kernel_size = 2}}));
  CHECK(check(model).events.kernels.size() == 1);
  model.output(x);
  model.output(x);
  model.output(0);
  check(model);
}

TEST_CASE("Random networks", "[network]") {
  const char* asked = std::getenv("VOXFUSE_TEST_SEEDS");  // NOLINT(concurrency-mt-unsafe)
  const auto seeds = std::max<std::uint64_t>(200, asked != nullptr ? std::stoull(asked) : 0);
  constexpr std::uint64_t layouts = 5;
  for (std::uint64_t seed = 0; seed < seeds; ++seed) {
    INFO("seed " << seed);
    NetworkSetup setup{{.input = static_cast<Layout>(seed % layouts),
                        .output = static_cast<Layout>(seed / layouts % layouts),
                        .operands = static_cast<Layout>(seed / 2 % layouts)},
                       seed % 3 == 0,
                       seed % 2 == 0};
    if (seed % 7 == 0) setup.common.without_engines = loading_engines();
    if (seed % 4 == 1) setup.slab_bytes = 256;
    check(random_model(seed, seed % 11 == 0 ? Precision::float64 : Precision::float32), setup);
  }
}

TEST_CASE("Every kind of a network's pass", "[sanitize]") {
  Model model = unet(Precision::float32);
  const int resized = model.move({model.outputs()[0]},
                                 {.op = "resize", .shape = {2, 3, 5, 13, 31}, .mode = "linear"});
  model.output(
      model.move({resized}, {.op = "slice", .axis = 4, .start = 30, .count = 31, .step = -1}));
  model.output(model.move({0}, {.op = "argmax", .axis = 3}));
  check(model);
  check(model, {.channels_last = true});
}

}  // namespace
}  // namespace voxfuse::test
