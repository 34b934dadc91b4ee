// NaN and infinity land where a direct computation in PyTorch puts them.
#include <array>
#include <cmath>
#include <cstddef>

#include "core/harness/hard_data.hpp"
#include "core/harness/samples.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

TEST_CASE("NaN and infinity reach the outputs of a direct sum, and no others", "[nonfinite]") {
  const std::array values{not_a_number, infinity, -infinity};
  std::size_t turn = 0;
  for (const Problem& problem : linear_layers()) {
    for (const Extents& voxel : telling_voxels(problem)) {
      check_split_and_whole(problem, with_voxel(problem, voxel, values[turn++ % values.size()]));
    }
  }
}

TEST_CASE("NaN and infinity under strides, dilation and padding modes", "[nonfinite]") {
  const double value = GENERATE(as<double>{}, not_a_number, infinity);
  for (Problem& problem : varied_layers()) {
    if (problem.op == Operator::conv3d) problem.padding_mode = "circular";
    problem.kernel = {2, 3, 2};
    problem.dilation = {1, 2, 3};
    for (const PerAxis& stride : {PerAxis(1), PerAxis(1, 2, 3)}) {
      problem.stride = stride;
      check(problem, with_voxel(problem, {1, 0, 1, 3, 20}, value));
    }
  }
}

TEST_CASE("NaN and infinity pass through steps as in PyTorch", "[nonfinite]") {
  const double value = GENERATE(as<double>{}, not_a_number, infinity, -infinity);
  const Step clamp{.op = "clamp", .min = -1, .max = 1};
  const Step max{.op = "max", .over = "c"};
  for (const Steps& tail :
       {Steps{clamp}, Steps{max}, Steps{clamp, max}, Steps{{.op = "relu"}},
        Steps{{.op = "leaky_relu"}}, Steps{{.op = "min", .over = "c"}},
        Steps{{.op = "max", .over = "hw"}}, Steps{{.op = "max_pool3d", .kernel_size = 2}},
        Steps{{.op = "avg_pool3d", .kernel_size = 2}},
        Steps{{.op = "max_pool3d", .kernel_size = 3, .stride = PerAxis(2), .padding = 1}},
        Steps{{.op = "min", .over = "dhw"}}, Steps{{.op = "add", .by = "conv"}, clamp},
        Steps{{.op = "softmax", .over = "c"}}, Steps{{.op = "logsumexp", .over = "c"}}}) {
    const Problem steps_alone = small_layer(Operator::none, tail);
    if (tail.front().op != "add") check(steps_alone, with_spoilt_voxels(steps_alone, value));
    for (const Problem& problem : short_and_long_layers(tail)) {
      check(problem, with_voxel(problem, {1, 1, 2, 3, 10}, value),
            {{.intermediate = Reuse::recompute}});
    }
  }
}

TEST_CASE("Infinity gives NaN with a weight of zero and with its opposite", "[nonfinite]") {
  for (const Problem& problem : linear_layers()) {
    Tensors tensors = with_voxel(problem, {0, 1, 2, 3, 10}, infinity);
    tensors["input"].at({1, 1, 2, 2, 10}) = infinity;
    tensors["input"].at({1, 2, 2, 2, 10}) = -infinity;
    transform(tensors["weight"], [](const Extents& index, double x) {
      return (index[0] + index[3]) % 3 == 0 ? std::copysign(0, x) : x;
    });
    check_split_and_whole(problem, tensors);
  }
}

TEST_CASE("NaN and infinity in the other modes, types and layouts", "[nonfinite]") {
  const double value = GENERATE(as<double>{}, not_a_number, infinity);
  const Setups setups{{.intermediate = Reuse::recompute, .math = Math::tf32},
                      {.input = Layout::channels_last, .output = Layout::channels_last}};
  for (const Precision precision : {Precision::float32, Precision::float16, Precision::float64}) {
    for (const Problem& layer : varied_layers({{.op = "relu"}})) {
      const Problem problem = with_precision(layer, precision);
      check(problem, with_spoilt_voxels(problem, value), setups);
    }
  }
}

TEST_CASE("NaN or infinity before a norm spoils its own sample alone", "[nonfinite]") {
  const Problem problem = norm_max(GENERATE(Operator::conv3d, Operator::conv_transpose3d));
  for (const double value : {not_a_number, infinity}) {
    check(problem, with_voxel(problem, {0, 1, 2, 3, 10}, value), both_intermediates());
  }
}

}  // namespace
}  // namespace voxfuse::test
