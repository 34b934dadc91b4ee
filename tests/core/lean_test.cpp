// Networks whose inner tensors are large beside `slab_bytes`: the same result in less memory.
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "core/harness/networked.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

constexpr std::int64_t depth = 92;
constexpr std::size_t channel_bytes = sizeof(float) * depth * 8 * 16;

int up_from(Model& model, int x, std::int64_t channels) {
  const int low = model.layer(x, {.out_channels = 16, .stride = 2, .padding = 1});
  return model.layer(low, {.op = Operator::conv_transpose3d,
                           .out_channels = channels,
                           .kernel = 2,
                           .stride = 2,
                           .tail = {{.op = "relu"}}});
}

NetworkSetup with_slabs_of(std::size_t channels, const Setup& common = {}) {
  return {.common = common, .lends_workspace = true, .slab_bytes = channels * channel_bytes};
}

TEST_CASE("A large concatenation before a convolution is never stored", "[network]") {
  const bool skip_comes_first = GENERATE(false, true);
  Model model;
  const Steps rectifier{{.op = "leaky_relu"}};
  const int stem =
      model.layer(model.input({1, 1, depth, 8, 16}), {.out_channels = 16, .padding = 1});
  const int skip = model.norm(stem, 0, rectifier);
  const int up = up_from(model, skip, 18);
  const int joined = model.move(skip_comes_first ? std::vector{skip, up} : std::vector{up, skip},
                                {.op = "concat", .axis = 1});
  const int merged =
      model.layer(joined, {.out_channels = 16, .padding = 1, .padding_mode = "reflect"});
  const int last =
      model.layer(model.norm(merged, 0, rectifier), {.out_channels = 16, .padding = 1});
  model.output(model.layer(model.norm(last, 0, rectifier), {.out_channels = 2, .kernel = 1}));
  CHECK(check(model).workspace_bytes >= (34 + 16) * channel_bytes);
  // In slabs, the sum is written over the skip connection. That leaves the two tensors of a layer.
  CHECK(check(model, with_slabs_of(8)).workspace_bytes < 33 * channel_bytes);
  NetworkSetup channels_last = with_slabs_of(8);
  channels_last.channels_last = true;
  CHECK(check(model, channels_last).workspace_bytes < 33 * channel_bytes);
  CHECK(check(model, with_slabs_of(20)).workspace_bytes < (34 + 4) * channel_bytes);
  check(model, with_slabs_of(20, {.math = Math::fp16}));
}

TEST_CASE("Layers with no norm among them run in slabs", "[network]") {
  const std::string mode = GENERATE("zeros", "reflect", "replicate", "circular");
  Model model;
  const auto conv = [&](int x, std::int64_t channels, std::int64_t kernel) {
    return model.layer(x, {.out_channels = channels,
                           .kernel = kernel,
                           .padding = kernel / 2,
                           .padding_mode = mode,
                           .tail = {{.op = "tanh"}}});
  };
  const int skip = conv(model.input({1, 2, depth, 8, 16}), 3, 3);
  const int joined = model.move({up_from(model, skip, 14), skip}, {.op = "concat", .axis = 1});
  const int last = conv(conv(joined, 14, 3), 14, 3);
  model.output(conv(last, 1, 5));
  model.output(model.steps(last, {{.op = "max", .over = "c", .keepdim = true}}));
  model.output(model.norm(conv(last, 2, 1), 0));
  const std::size_t whole = check(model).workspace_bytes;
  const std::size_t in_slabs = check(model, with_slabs_of(6)).workspace_bytes;
  // A slab cannot read around the end of the volume.
  CHECK((mode == "circular" ? in_slabs == whole : in_slabs < whole * 8 / 10));
  check(model, with_slabs_of(6, {.input = Layout::left, .output = Layout::ghost_cells}));
  check(model, with_slabs_of(6, {.output = Layout::channels_last, .math = Math::fp16}));
}

TEST_CASE("A tile with NaN needs no more of the weights than a large network keeps", "[network]") {
  Model model;
  Array input = model.nodes()[model.input({1, 48, depth / 4, 8, 16})].value;
  input.values[input.values.size() / 2] = NAN;  // its tile reads the weights in another way
  const int x = model.layer(model.input(input), {.out_channels = 48, .padding = 1});
  model.output(model.layer(x, {.out_channels = 48, .padding = 1}));
  check(model, with_slabs_of(1, {.math = Math::fp16}));
  check(model, with_slabs_of(1, {.math = Math::tf32}));
}

TEST_CASE("A network stays as it is where slabs would save nothing", "[network]") {
  Model model;
  const int x = model.layer(model.input({1, 2, depth, 8, 16}), {.out_channels = 8, .padding = 1});
  const int inner = model.layer(model.norm(x, 0), {.out_channels = 8, .padding = 1});
  const int sum = model.layer(
      inner, {.out_channels = 8, .padding = 1, .tail = {{.op = "add", .by = "other"}}}, x);
  model.output(model.layer(model.norm(sum, 0), {.out_channels = 1, .kernel = 1}));
  CHECK(check(model, with_slabs_of(2)).events.kernels == check(model).events.kernels);
}

}  // namespace
}  // namespace voxfuse::test
