// Errors stay in their own window. The harness judges each output of a bare convolution against
// the sum of the magnitudes of its terms.
#include <cmath>
#include <cstddef>
#include <functional>
#include <vector>

#include "core/harness/hard_data.hpp"
#include "core/harness/samples.hpp"
#include "core/reference/fields.hpp"
#include "core/reference/reference.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

/// Sums that cancel are ill-conditioned as a whole, but no element is excused by that.
const Judging may_cancel{.ill_conditioned = true};

Setups exact_and_rounded() { return {{}, {.intermediate = Reuse::store}, {.math = Math::tf32}}; }

Problem dense_layer(std::int64_t channels) {
  // Corners in zero padding have so few terms that Winograd's method would leave each box.
  return {.input = {1, channels, 4, 12, 16},
          .out_channels = 8,
          .padding = 1,
          .padding_mode = "reflect",
          .bias = false};
}

TEST_CASE("Each field under each kind of weights, in each kind of layer", "[locality]") {
  const std::string_view field = GENERATE(from_range(field_names));
  std::vector<Problem> layers = varied_layers();
  layers.push_back(dense_layer(16));
  for (std::size_t i = 0; i < layers.size(); ++i) {
    // Over the layers, each field meets each kind twice.
    const std::string_view weights = weight_names[(i + field.size()) % weight_names.size()];
    INFO(field << " under " << weights << " weights");
    layers[i].input[0] = 1;
    check(layers[i], draw_field(layers[i], field, weights), exact_and_rounded(), may_cancel);
  }
}

TEST_CASE("A window of zeros gives exactly the bias", "[locality]") {
  Problem problem = dense_layer(16);
  problem.bias = true;
  const Tensors tensors = draw_field(problem, GENERATE("masked", "sparse"));
  const Array expected = reference(problem, tensors);
  for (const Setup& setup : exact_and_rounded()) {
    for_each_plan(problem, tensors, setup, [&](Planned& plan, const Target& /*target*/) {
      const Array result = plan.execute(tensors).output;
      int empty_windows = 0;
      int disturbed = 0;
      for_each_index(result.shape, [&](const Extents& index, std::size_t position) {
        const double bias = tensors.at("bias").at({index[1]});
        if (expected.values[position] != bias) return;
        ++empty_windows;
        disturbed += result.values[position] != bias ? 1 : 0;
      });
      CHECK(empty_windows > 100);
      CHECK(disturbed == 0);
    });
  }
}

TEST_CASE("Steps of every height, on both sides of what Winograd's method admits", "[locality]") {
  const Problem problem = dense_layer(GENERATE(8, 40));
  const std::string_view weights = GENERATE("dense", "positive");
  for (const double height : {2, 4, 8, 16, 64, 1024}) {
    Tensors tensors = draw_field(problem, "noise", weights);
    transform(tensors["input"], [&](const Extents& index, double x) {
      return (2 * x - 1) * (index[3] % 6 >= 2 && index[3] % 6 < 5 ? 1 : height);
    });
    INFO("height " << height << " under " << weights << " weights");
    check(problem, tensors, {Setup{}}, may_cancel);
  }
}

TEST_CASE("Windows that are full only where the weights are not", "[locality]") {
  using IsWeak = std::function<bool(std::int64_t channel, std::int64_t tap)>;
  const Problem problem = dense_layer(40);
  const double weak = GENERATE(0.0, 1e-3);
  // One output channel ignores some input channels, or the first row of its kernels. In the first
  // rows of the volume, the input lies there alone.
  for (const bool by_channel : {true, false}) {
    const IsWeak is_weak = [&](std::int64_t channel, std::int64_t tap) {
      return by_channel ? channel < 20 : tap == 0;
    };
    Tensors tensors = draw_tensors(problem);
    transform(tensors["weight"], [&](const Extents& index, double x) {
      return index[0] == 5 && is_weak(index[1], index[3]) ? weak * x : x;
    });
    transform(tensors["input"], [&](const Extents& index, double x) {
      return index[3] > 2 || is_weak(index[1], index[3]) ? x : 0;
    });
    check(problem, tensors, {Setup{}}, may_cancel);
  }
}

TEST_CASE("A tiny input beside a large one that meets a far smaller weight", "[locality]") {
  const Problem problem = dense_layer(GENERATE(4, 16, 40));
  const double ratio = GENERATE(0x1p-14, 0x1p-24);
  Tensors tensors = draw_tensors(problem);
  transform(tensors["weight"], [&](const Extents& index, double x) {
    return std::copysign(0.5 + x * x, x) * (index[1] % 2 == 0 ? ratio : 1);
  });
  transform(tensors["input"], [&](const Extents& index, double x) {
    const double size = std::copysign(0.5 + x * x, x) * (index[4] < 8 ? 1 : 0x1p-25);
    return size * (index[1] % 2 == 0 ? 1 : ratio);
  });
  check(problem, tensors, exact_and_rounded(), may_cancel);
}

TEST_CASE("Wide ranges beside biases of every size, and one of zero", "[locality]") {
  Problem problem = dense_layer(GENERATE(3, 16));
  problem.bias = true;
  const std::string_view weights = GENERATE("dense", "positive");
  for (const double bias : {1.0, 0x1p-20, 0x1p-40, 0x1p-70, 0x1p-110}) {
    Tensors tensors = draw_field(problem, "noise", weights);
    transform(tensors["input"], [](const Extents& index, double x) {
      return rounded(std::ldexp(1 + x, 10 - static_cast<int>(10 * index[4])), Precision::float32);
    });
    transform(tensors["bias"], [&](const Extents& /*index*/, double x) { return x * bias; });
    INFO("biases near " << bias << " under " << weights << " weights");
    check(problem, tensors, exact_and_rounded(), may_cancel);
    tensors["bias"].at({5}) = 0;
    check(problem, tensors, exact_and_rounded(), may_cancel);
  }
}

TEST_CASE("Bright voxels under weights of one sign, where truncations add up", "[locality]") {
  std::vector<Problem> layers{dense_layer(4), dense_layer(16), dense_layer(3), dense_layer(2)};
  layers[2].kernel = {3, 7, 7};
  layers[3].groups = layers[3].out_channels = 2;
  layers[3].kernel = 5;
  for (const Problem& problem : layers) {
    for (const double height : {0x1p10, -0x1p16, 0x1p21}) {
      Tensors tensors = draw_tensors(problem);
      transform(tensors["weight"], [](const Extents& /*index*/, double x) { return 1 + x / 16; });
      transform(tensors["input"], [&](const Extents& index, double x) {
        const bool is_bright = index[1] + index[2] + index[3] % 4 + index[4] % 8 == 0;
        return (is_bright ? height : std::copysign(1, height)) * (1.25 + x / 4);
      });
      check(problem, tensors, {Setup{}}, may_cancel);
    }
  }
}

TEST_CASE("Equal terms, whose roundings do not average out", "[locality]") {
  std::vector<Problem> layers{dense_layer(4), dense_layer(21), dense_layer(72), dense_layer(2)};
  layers.back().groups = layers.back().out_channels = 2;
  layers.back().kernel = 7;
  layers.back().padding = 3;
  layers.back().input[2] = 7;
  for (const Problem& problem : layers) {
    for (const double value : {0.7F, 1.3F, 273.15F}) {
      Tensors tensors = draw_tensors(problem);
      transform(tensors["weight"], [](const Extents& index, double /*x*/) {
        return 1 / (27 + 1.7 * static_cast<double>(index[0]));
      });
      tensors["input"] = filled(problem.input, value);
      check(problem, tensors, {{}, {.intermediate = Reuse::store}}, may_cancel);
      // No tile near it can be split.
      tensors["input"].at({0, 0, 0, 5, 0}) = not_a_number;
      check(problem, tensors, {Setup{}}, may_cancel);
    }
  }
}

}  // namespace
}  // namespace voxfuse::test
