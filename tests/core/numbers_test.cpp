// Data on which a fast float engine is most likely to be wrong.
#include <cmath>
#include <cstddef>
#include <functional>
#include <limits>
#include <utility>
#include <vector>

#include "core/harness/check.hpp"
#include "core/harness/samples.hpp"
#include "core/reference/reference.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

/// Each operator, with few channels and with more than one block of them. A bias would hide the
/// error of tiny values.
std::vector<Problem> layers(const Steps& tail = {}) {
  std::vector<Problem> problems;
  for (const Operator op : {Operator::conv3d, Operator::conv_transpose3d}) {
    for (const int channels : {3, 18}) {
      problems.push_back({.op = op,
                          .input = {2, channels, 4, 6, 21},
                          .out_channels = 10,
                          .padding = 1,
                          .bias = false,
                          .tail = tail});
    }
  }
  return problems;
}

void transform(Array& array, const std::function<double(const Extents&, double)>& function) {
  for_each_index(array.shape, [&](const Extents& index, std::size_t position) {
    array.values[position] = rounded(function(index, array.values[position]), Precision::float32);
  });
}

void scale(Array& array, double factor) {
  transform(array, [&](const Extents& /*index*/, double x) { return x * factor; });
}

Tensors with_voxel(const Problem& problem, const Extents& index, double value) {
  Tensors tensors = draw_tensors(problem);
  tensors["input"].at(index) = rounded(value, Precision::float32);
  return tensors;
}

/// In the middle, at the first and last corners, and at the end of a row, next to the padding.
std::vector<Extents> telling_voxels(const Problem& problem) {
  return {{0, 1, 2, 3, 10}, {0, 0, 0, 0, 0}, {1, problem.input[1] - 1, 3, 5, 20}, {1, 0, 1, 2, 20}};
}

std::vector<Part> each_index_of(std::size_t axis, std::int64_t extent) {
  std::vector<Part> parts;
  parts.reserve(static_cast<std::size_t>(extent));
  for (std::int64_t at = 0; at < extent; ++at) {
    parts.emplace_back([=](const Extents& index) { return index[axis] == at; });
  }
  return parts;
}

TEST_CASE("Inputs or weights near 1e20 and 1e-20", "[numbers]") {
  const double factor = GENERATE(1e20, 1e-20);
  for (const Problem& problem : layers()) {
    Tensors tensors = with_input_times(problem, factor);
    check(problem, tensors);
    scale(tensors["weight"], 1 / factor);
    check(problem, tensors);
    tensors["input"] = draw_tensors(problem).at("input");
    check(problem, tensors);
  }
}

TEST_CASE("Inputs near 1e20 and 1e-20 before a norm", "[numbers]") {
  const double factor = GENERATE(1e20, 1e-20);
  // The squares of these values are outside the range of float.
  for (const Step& norm : {Step{.op = "instance_norm"}, Step{.op = "instance_norm", .eps = 0},
                           Step{.op = "layer_norm", .over = "c"}}) {
    for (const Problem& problem : layers({norm})) {
      check(problem, with_input_times(problem, factor), both_intermediates());
    }
  }
  Problem problem = norm_max(Operator::conv3d);
  problem.bias = false;
  check(problem, with_input_times(problem, factor), both_intermediates());
}

TEST_CASE("A scale that would leave the range of float if folded into the weights", "[numbers]") {
  const double factor = GENERATE(1e25, 1e-25);
  for (const Problem& problem : layers({{.op = "multiply", .by = factor}})) {
    Tensors tensors = with_input_times(problem, 1 / factor);
    scale(tensors["weight"], factor);
    check(problem, tensors);
  }
}

TEST_CASE("One huge voxel does not disturb the outputs that it does not reach", "[numbers]") {
  const double huge = GENERATE(1e4, -1e7, 1e10, 1e30);
  for (const Problem& problem : layers()) {
    for (const Extents& voxel : telling_voxels(problem)) {
      const Array marked = reference(problem, with_voxel(problem, voxel, not_a_number));
      const Part reached = [&](const Extents& index) { return std::isnan(marked.at(index)); };
      check(problem, with_voxel(problem, voxel, huge), {Setup{}},
            {.parts = {reached, std::not_fn(reached)}});
    }
  }
}

TEST_CASE("Samples 1e12 apart, each judged alone", "[numbers]") {
  for (const Problem& problem : layers()) {
    Tensors tensors = draw_tensors(problem);
    transform(tensors["input"],
              [](const Extents& index, double x) { return x * (index[0] == 0 ? 1e6 : 1e-6); });
    check(problem, tensors, {Setup{}}, {.parts = each_index_of(0, 2)});
  }
}

TEST_CASE("Input channels 1e12 apart, with weights that make up for it", "[numbers]") {
  const auto unit = [](std::int64_t channel) { return channel % 2 == 0 ? 1e6 : 1e-6; };
  for (const Problem& problem : layers()) {
    const std::size_t in_axis = problem.op == Operator::conv3d ? 1 : 0;
    Tensors tensors = draw_tensors(problem);
    transform(tensors["input"], [&](const Extents& index, double x) { return x * unit(index[1]); });
    transform(tensors["weight"],
              [&](const Extents& index, double x) { return x / unit(index[in_axis]); });
    check(problem, tensors);
  }
}

TEST_CASE("An output channel that ignores a huge input channel", "[numbers]") {
  const Problem problem{.input = {1, 16, 4, 6, 21}, .out_channels = 2, .padding = 1, .bias = false};
  Tensors tensors = draw_tensors(problem);
  transform(tensors["input"],
            [](const Extents& index, double x) { return index[1] % 8 == 0 ? x * 1e13 : x; });
  transform(tensors["weight"], [](const Extents& index, double x) {
    return index[0] == 0 && index[1] % 8 == 0 ? 0 : x;
  });
  check(problem, tensors, {Setup{}}, {.parts = each_index_of(1, 2)});
}

TEST_CASE("Planes of very different sizes in a sum of many stages", "[numbers]") {
  const double step = GENERATE(1e-9, 1e-2, 1e2, 1e9);
  const Problem problem{
      .input = {1, 72, 4, 6, 21}, .out_channels = 10, .padding = 1, .bias = false};
  Tensors tensors = draw_tensors(problem);
  transform(tensors["input"], [&](const Extents& index, double x) {
    return index[2] == 2 ? 0 : x * std::pow(step, static_cast<double>(index[2]));
  });
  // Storing keeps the sums from being split among teams.
  const Setups setups{
      {}, {.intermediate = Reuse::store}, {.intermediate = Reuse::store, .math = Math::tf32}};
  check(problem, tensors, setups, {.parts = each_index_of(2, 4)});
  tensors["input"].at({0, 70, 1, 3, 10}) = not_a_number;
  check(problem, tensors, setups);
}

TEST_CASE("Output channels 1e12 apart, each judged alone", "[numbers]") {
  for (const Problem& problem : layers()) {
    const std::size_t out_axis = problem.op == Operator::conv3d ? 0 : 1;
    Tensors tensors = draw_tensors(problem);
    transform(tensors["weight"], [&](const Extents& index, double x) {
      return x * (index[out_axis] % 2 == 0 ? 1e6 : 1e-6);
    });
    check(problem, tensors, {Setup{}}, {.parts = each_index_of(1, problem.out_channels)});
  }
}

TEST_CASE("A long sum of positive terms does not drift", "[numbers]") {
  // Tensor cores truncate as they add, which shows most when nothing cancels.
  for (const Problem& problem :
       {transpose_355({1, 32, 3, 6, 12}, 9), Problem{.input = {1, 18, 4, 6, 21}}}) {
    Tensors tensors = draw_tensors(problem);
    for (auto& named : tensors) {
      transform(named.second, [](const Extents& /*index*/, double x) { return std::abs(x); });
    }
    check(problem, tensors);
  }
}

TEST_CASE("Tens of thousands of terms in one output", "[numbers]") {
  check({.op = GENERATE(Operator::conv3d, Operator::conv_transpose3d),
         .input = {1, 1024, 3, 3, 5},
         .out_channels = 4,
         .padding = 1});
}

TEST_CASE("A million elements in one statistic", "[numbers]") {
  for (const Step& step : {Step{.op = "batch_norm"}, Step{.op = "mean", .over = "ndhw"}}) {
    const Problem problem{
        .input = {2, 1, 50, 100, 101}, .kernel = 1, .bias = false, .tail = {step}};
    Tensors tensors = draw_tensors(problem);
    transform(tensors["input"], [](const Extents& /*index*/, double x) { return x + 1; });
    check(problem, tensors);
  }
}

TEST_CASE("A large mean with a small spread before a norm", "[numbers]") {
  const Step norm{.op = GENERATE("instance_norm", "batch_norm", "group_norm"), .num_groups = 2};
  std::vector<Problem> problems = layers({norm});
  problems.push_back(small_layer(Operator::none, {norm}));
  for (Problem& problem : problems) {
    // No output is cut short by the border, which would give the result a large spread.
    problem.padding = problem.op == Operator::conv3d ? 0 : 2;
    Tensors tensors = draw_tensors(problem);
    transform(tensors["input"], [](const Extents& /*index*/, double x) { return 100 + 0.01 * x; });
    check(problem, tensors, both_intermediates(), {.ill_conditioned = true});
  }
}

TEST_CASE("A large bias before a norm", "[numbers]") {
  const Problem problem = norm_max(GENERATE(Operator::conv3d, Operator::conv_transpose3d));
  Tensors tensors = draw_tensors(problem);
  scale(tensors["bias"], 1e4);
  check(problem, tensors, both_intermediates(), {.ill_conditioned = true});
}

TEST_CASE("An input or a weight of zeros, which makes each channel constant", "[numbers]") {
  const char* zeroed = GENERATE("input", "weight");
  for (const Steps& tail : {Steps{}, Steps{{.op = "instance_norm"}}}) {
    for (Problem& problem : layers(tail)) {
      problem.bias = true;
      Tensors tensors = draw_tensors(problem);
      scale(tensors[zeroed], 0);
      check(problem, tensors, both_intermediates());
    }
  }
}

TEST_CASE("Softmax and logsumexp at 1e4", "[numbers]") {
  const Problem problem = small_layer(
      Operator::none, {{.op = GENERATE("softmax", "logsumexp"), .over = GENERATE("c", "dhw")}});
  for (const double offset : {1e4, -1e4}) {
    Tensors tensors = draw_tensors(problem);
    transform(tensors["input"], [&](const Extents& /*index*/, double x) { return offset + x; });
    check(problem, tensors);
  }
}

TEST_CASE("NaN and infinity reach the outputs of a direct sum, and no others", "[nonfinite]") {
  const double value = GENERATE(as<double>{}, not_a_number, infinity, -infinity);
  for (const Problem& problem : layers()) {
    for (const Extents& voxel : telling_voxels(problem)) {
      check(problem, with_voxel(problem, voxel, value));
    }
  }
}

TEST_CASE("NaN and infinity under strides, dilation and padding modes", "[nonfinite]") {
  const double value = GENERATE(as<double>{}, not_a_number, infinity);
  for (Problem& problem : layers()) {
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
  const double value = GENERATE(as<double>{}, not_a_number, infinity);
  const Step clamp{.op = "clamp", .min = -1, .max = 1};
  const Step max{.op = "max", .over = "c"};
  for (const Steps& tail :
       {Steps{clamp}, Steps{max}, Steps{clamp, max}, Steps{{.op = "relu"}},
        Steps{{.op = "leaky_relu"}}, Steps{{.op = "min", .over = "c"}},
        Steps{{.op = "max", .over = "hw"}}, Steps{{.op = "max_pool3d", .kernel_size = 2}},
        Steps{{.op = "avg_pool3d", .kernel_size = 2}}}) {
    for (const Problem& problem : layers(tail)) {
      check(problem, with_voxel(problem, {1, 1, 2, 3, 10}, value));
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
