// Kernels of one tap with few output channels, which the `pointwise` engine must take.
#include <cstdint>

#include "core/harness/check.hpp"
#include "core/harness/networked.hpp"
#include "core/harness/samples.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

TEST_CASE("One tap, with whole and cut quads, in each type and layout", "[geometry]") {
  const Precision precision = GENERATE(Precision::float32, Precision::float16, Precision::bfloat16);
  const Setups layouts{{}, {.input = Layout::channels_last}, {.input = Layout::ghost_cells}};
  for (const std::int64_t channels : {1, 4, 5, 16}) {
    for (const Extents& input : {Extents{2, 19, 3, 5, 40}, Extents{1, 8, 2, 2, 7},
                                 Extents{1, 3, 1, 2, 1030}, Extents{2, 256, 1, 1, 1}}) {
      check({.input = input, .out_channels = channels, .kernel = 1, .precision = precision},
            layouts);
    }
  }
  check({.op = Operator::conv_transpose3d,
         .input = {2, 9, 3, 5, 12},
         .out_channels = 3,
         .kernel = 1,
         .precision = precision});
}

TEST_CASE("One tap, with each end of a pass", "[tails]") {
  const Steps tail = GENERATE(
      Steps{{.op = "softmax", .over = "c"}}, Steps{{.op = "layer_norm", .over = "w"}},
      Steps{{.op = "instance_norm"}, {.op = "max", .over = "c"}},
      Steps{{.op = "avg_pool3d", .kernel_size = 3}}, Steps{{.op = "max_pool3d", .kernel_size = 2}});
  for (const std::int64_t channels : {3, 7})
    check_schedules(
        {.input = {2, 10, 7, 19, 37}, .out_channels = channels, .kernel = 1, .tail = tail});
}

TEST_CASE("A network's last layer applies the norm before it as it loads", "[network][loader]") {
  const std::int64_t width = GENERATE(64, 61);
  Model model;
  const int x = model.layer(model.input({2, 1, 8, 32, width}), {.out_channels = 19, .padding = 1});
  const int normalised = model.norm(x, 0, {{.op = "prelu", .by = "by_channel"}});
  model.output(model.layer(normalised, {.out_channels = 3, .kernel = 1}));
  for (const Math math : {Math::fp32, Math::fp16}) {
    const NetworkSetup setup{{.math = math, .without_engines = {"portable"}}, false};
    check(model, setup);
    CHECK(count_of(run_model(model, setup, false).description, "normalise in the loader") == 1);
  }
}

}  // namespace
}  // namespace voxfuse::test
