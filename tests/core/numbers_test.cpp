// Data on which a fast float engine is most likely to be wrong.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <functional>
#include <utility>
#include <vector>

#include "core/harness/hard_data.hpp"
#include "core/harness/samples.hpp"
#include "core/reference/reference.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

TEST_CASE("Inputs or weights near 1e20 and 1e-20", "[numbers]") {
  const double factor = GENERATE(1e20, 1e-20);
  for (const Problem& problem : linear_layers()) {
    Tensors tensors = with_input_times(problem, factor);
    check_split_and_whole(problem, tensors);
    scale(tensors["weight"], 1 / factor);
    check_split_and_whole(problem, tensors);
    tensors["input"] = draw_tensors(problem).at("input");
    check_split_and_whole(problem, tensors);
  }
}

TEST_CASE("Inputs near 1e20 and 1e-20 before a norm", "[numbers]") {
  const double factor = GENERATE(1e20, 1e-20);
  // The squares of these values are outside the range of float.
  for (const Step& norm : {Step{.op = "instance_norm"}, Step{.op = "instance_norm", .eps = 0},
                           Step{.op = "layer_norm", .over = "c"}}) {
    for (const Problem& problem : varied_layers({norm})) {
      check(problem, with_input_times(problem, factor), both_intermediates());
    }
  }
  Problem problem = norm_max(Operator::conv3d);
  problem.bias = false;
  check(problem, with_input_times(problem, factor), both_intermediates());
}

TEST_CASE("A scale that would leave the range of float if folded into the weights", "[numbers]") {
  const double factor = GENERATE(1e25, 1e-25);
  for (const Problem& problem : varied_layers({{.op = "multiply", .by = factor}})) {
    Tensors tensors = with_input_times(problem, 1 / factor);
    scale(tensors["weight"], factor);
    check(problem, tensors);
  }
}

TEST_CASE("One huge voxel does not disturb the outputs that it does not reach", "[numbers]") {
  // Each layer meets every size, and from layer to layer each size moves to another voxel.
  std::array sizes{1e4, -1e7, 1e10, 1e30};
  for (const Problem& problem : linear_layers()) {
    std::ranges::rotate(sizes, sizes.begin() + 1);
    for (std::size_t i = 0; i < sizes.size(); ++i) {
      const Extents voxel = telling_voxels(problem).at(i);
      const Array marked = reference(problem, with_voxel(problem, voxel, not_a_number));
      const Part reached = [&](const Extents& index) { return std::isnan(marked.at(index)); };
      check_split_and_whole(problem, with_voxel(problem, voxel, sizes[i]),
                            {.parts = {reached, std::not_fn(reached)}});
    }
  }
}

TEST_CASE("Samples 1e12 apart, each judged alone", "[numbers]") {
  for (const Problem& problem : linear_layers()) {
    Tensors tensors = draw_tensors(problem);
    transform(tensors["input"],
              [](const Extents& index, double x) { return x * (index[0] == 0 ? 1e6 : 1e-6); });
    check_split_and_whole(problem, tensors, {.parts = each_index_of(0, 2)});
  }
}

TEST_CASE("Input channels 1e12 apart, with weights that make up for it", "[numbers]") {
  const auto unit = [](std::int64_t channel) { return channel % 2 == 0 ? 1e6 : 1e-6; };
  for (const Problem& problem : linear_layers()) {
    Tensors tensors = draw_tensors(problem);
    transform(tensors["input"], [&](const Extents& index, double x) { return x * unit(index[1]); });
    transform(tensors["weight"], [&](const Extents& index, double x) {
      return x / unit(in_channel_of(problem, index));
    });
    check_split_and_whole(problem, tensors);
    // Now the large weights meet only zeros, and no tile shows how far apart the channels are.
    transform(tensors["input"],
              [](const Extents& index, double x) { return index[1] % 2 == 0 ? x : 0; });
    check_split_and_whole(problem, tensors);
  }
}

TEST_CASE("A stray tiny weight, also where it alone meets the input", "[numbers]") {
  const double tiny = GENERATE(3e-11, -1e-40);
  for (const Problem& problem : varied_layers()) {
    for (const std::int64_t tap : {std::int64_t{0}, problem.kernel[0] / 2}) {
      Tensors tensors = draw_tensors(problem);
      tensors["weight"].at({0, 0, tap, tap, tap}) = rounded(tiny, Precision::float32);
      const Judging each_channel{.parts = each_index_of(1, problem.out_channels)};
      check(problem, tensors, {{}, {.math = Math::tf32}}, each_channel);
      // Under a stride, this voxel meets only the middle tap.
      double& voxel = tensors["input"].at({0, 0, 2, 2, 10});
      for (const double value : {0x1p100, infinity}) {
        voxel = value;
        check(problem, tensors, {Setup{}}, each_channel);
      }
      tensors["input"].values.assign(element_count(problem.input), 0);
      tensors["input"].at({0, 0, 2, 2, 10}) = 0x1p100;
      check(problem, tensors, {Setup{}}, each_channel);
    }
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
  for (const Problem& problem : linear_layers()) {
    Tensors tensors = draw_tensors(problem);
    transform(tensors["weight"], [&](const Extents& index, double x) {
      return x * (out_channel_of(problem, index) % 2 == 0 ? 1e6 : 1e-6);
    });
    check_split_and_whole(problem, tensors, {.parts = each_index_of(1, problem.out_channels)});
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
  std::vector<Problem> problems = varied_layers({norm});
  problems.push_back(small_layer(Operator::none, {norm}));
  for (Problem& problem : problems) {
    // No output is cut short by the border, which would give the result a large spread.
    problem.padding = problem.op == Operator::conv3d ? 0 : 2;
    if (problem.op == Operator::conv_transpose3d) problem.stride = 1;  // so would phases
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
    for (Problem& problem : varied_layers(tail)) {
      problem.bias = true;
      Tensors tensors = draw_tensors(problem);
      scale(tensors[zeroed], 0);
      check(problem, tensors, both_intermediates());
    }
  }
}

TEST_CASE("One constant channel among others before a norm", "[numbers]") {
  const Step norm{.op = GENERATE("instance_norm", "batch_norm", "group_norm"), .num_groups = 10};
  constexpr std::int64_t constant = 3;
  for (Problem& problem : varied_layers({norm})) {
    problem.bias = true;
    Tensors tensors = draw_tensors(problem);
    tensors["bias"].at({constant}) = rounded(1234.567, Precision::float32);
    transform(tensors["weight"], [&](const Extents& index, double x) {
      return out_channel_of(problem, index) == constant ? 0 : x;
    });
    check(problem, tensors, both_intermediates(), {.parts = each_index_of(1, 10)});
  }
}

/// PyTorch's largest error where each channel is constant before the norm that ends the tail. It
/// computes `x * scale - round(mean * scale)`, so the result is that rounding instead of zero.
double pytorch_error_on_constants(Problem problem, const Tensors& tensors) {
  const double scale = rounded(1 / std::sqrt(problem.tail.back().eps), Precision::float32);
  problem.tail.pop_back();
  double largest = 0;
  for (const double x : reference(problem, tensors).values) {
    const double product = rounded(x, Precision::float32) * scale;
    largest = std::max(largest, std::abs(product - rounded(product, Precision::float32)));
  }
  return largest;
}

TEST_CASE("Input channels that are constant but not zero, before a norm", "[numbers]") {
  std::vector<Problem> problems = varied_layers({{.op = "instance_norm"}});
  problems.push_back(small_layer(Operator::none, {{.op = "instance_norm"}}));
  for (Problem& problem : problems) {
    if (problem.op == Operator::conv_transpose3d) continue;  // its border is never constant
    problem.padding_mode = "replicate";
    Tensors tensors = draw_tensors(problem);
    const Array drawn = tensors.at("input");
    transform(tensors["input"], [&](const Extents& index, double /*x*/) {
      return drawn.at({index[0], index[1], 0, 0, 0});
    });
    // An engine may sum two planes in different orders, so this is ill-conditioned.
    const Array expected = reference(problem, tensors);
    const double tolerance =
        std::max(element_tolerance(expected, contract_bound(problem.precision)),
                 4 * pytorch_error_on_constants(problem, tensors));
    for (const Setup& setup : both_intermediates()) {
      for_each_plan(problem, tensors, setup, [&](Planned& plan, const Target& /*target*/) {
        const Array output = plan.execute(tensors).output;
        CHECK(std::ranges::count_if(output.values,
                                    [&](double y) { return !(std::abs(y) <= tolerance); }) == 0);
      });
    }
  }
}

TEST_CASE("Softmax and logsumexp of a convolution near 1e4 and -1e4", "[numbers]") {
  const Step step{.op = GENERATE("softmax", "logsumexp"), .over = GENERATE("c", "w", "dhw")};
  for (const int channels : {3, 24}) {
    const Problem problem{
        .input = {2, channels, 4, 6, 21}, .out_channels = 20, .padding = 1, .tail = {step}};
    // With so few digits the sums are exact in float, so the steps get no allowance for them.
    Tensors tensors = draw_tensors(problem);
    transform(tensors["input"], [](const Extents&, double x) { return std::round(8 * x) / 8; });
    transform(tensors["weight"], [](const Extents&, double x) { return std::round(64 * x) / 64; });
    for (const auto& [even, odd] : {std::pair(1e4, 1e4), {-1e4, -1e4}, {1e4, -1e4}}) {
      for (std::int64_t c = 0; c < 20; ++c) tensors["bias"].at({c}) = c % 2 == 0 ? even : odd;
      check_split_and_whole(problem, tensors);
    }
    scale(tensors["input"], 4096);  // the voxels too now lie 1e4 apart
    check_split_and_whole(problem, tensors);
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

}  // namespace
}  // namespace voxfuse::test
