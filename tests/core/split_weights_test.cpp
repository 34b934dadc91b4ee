// Which weights the tensor-core engines split into halves. All others make a layer slow.
#include "cuda/split_weights.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <random>

#include "core/harness/hard_data.hpp"
#include "core/reference/reference.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

constexpr double stray = 0x1p-40;

/// For one group.
bool splits(const Problem& problem, const Tensors& tensors) {
  const Extents output = reference(problem, tensors).shape;
  detail::Geometry geometry{
      .transposed = problem.op == Operator::conv_transpose3d,
      .in_channels = static_cast<int>(in_channels(problem)),
      .out_channels = static_cast<int>(problem.out_channels),
      .padding_mode = problem.padding_mode == "zeros" ? PaddingMode::zeros : PaddingMode::circular};
  for (std::size_t axis = 0; axis < 3; ++axis) {
    geometry.axes[axis] = {
        static_cast<int>(problem.input[2 + axis]), static_cast<int>(output[2 + axis]),
        static_cast<int>(problem.kernel[axis]),    static_cast<int>(problem.stride[axis]),
        static_cast<int>(problem.padding[axis]),   static_cast<int>(problem.dilation[axis])};
  }
  return detail::cuda::SplitWeights(geometry, tensors.at("weight").values)
      .input_exponents()
      .splits();
}

/// Whether the result of some input of one voxel comes from strays alone.
bool a_voxel_meets_only_strays(const Problem& problem, Tensors tensors) {
  for (std::size_t voxel = 0; voxel < element_count(problem.input); ++voxel) {
    tensors["input"] = filled(problem.input, 0);
    tensors["input"].values[voxel] = 1;
    const double largest = std::ranges::max(reference(problem, tensors).values);
    if (largest > 0 && largest < 1) return true;
  }
  return false;
}

TEST_CASE("One stray weight leaves a padded layer on the tensor cores", "[numbers]") {
  const Problem problem{.op = GENERATE(Operator::conv3d, Operator::conv_transpose3d),
                        .input = {1, 4, 4, 4, 4},
                        .out_channels = 3,
                        .padding = 1};
  const Tensors drawn = draw_tensors(problem);
  for (std::size_t position = 0; position < drawn.at("weight").values.size(); ++position) {
    Tensors tensors = drawn;
    tensors["weight"].values[position] = position % 2 == 0 ? 1e-12 : -1e-40;
    CHECK(splits(problem, tensors));
  }
  Tensors far_apart = drawn;
  transform(far_apart["weight"], [&](const Extents& index, double x) {
    return in_channel_of(problem, index) == 2 ? x * 1e-12 : x;
  });
  CHECK_FALSE(splits(problem, far_apart));
}

TEST_CASE("Weights with strays split unless a voxel meets only strays", "[numbers]") {
  std::mt19937 bits(5);  // NOLINT(bugprone-random-generator-seed): failures must repeat
  const auto up_to = [&](std::int64_t most) {
    return 1 + static_cast<std::int64_t>(bits() % most);
  };
  int accepted = 0;
  constexpr int trials = 2000;
  for (int trial = 0; trial < trials; ++trial) {
    Problem problem{.op = trial % 2 == 0 ? Operator::conv3d : Operator::conv_transpose3d,
                    .input = {1, 1, 1, 1, 1},
                    .kernel = 1,
                    .padding_mode = trial % 6 == 0 ? "circular" : "zeros",
                    .bias = false};
    for (const int axis : {trial % 5 % 3, (trial % 5 + 1) % 3}) {
      problem.kernel[axis] = up_to(4);
      problem.stride[axis] = up_to(up_to(3));
      problem.dilation[axis] = up_to(2);
      problem.padding[axis] = up_to(4) - 1;
      problem.input[2 + axis] = 6 + up_to(3);
    }
    Tensors tensors = draw_tensors(problem);
    std::vector<double>& weights = tensors["weight"].values;
    for (double& weight : weights) weight = up_to(2) == 1 ? stray : 1;
    weights[bits() % weights.size()] = 1;
    INFO(to_json(problem) << " in trial " << trial);
    const bool is_safe = !a_voxel_meets_only_strays(problem, tensors);
    if (splits(problem, tensors)) {
      CHECK(is_safe);
      ++accepted;
    } else if (problem.padding_mode == "zeros") {
      CHECK_FALSE(is_safe);
    }
  }
  CHECK(accepted > trials / 4);
  CHECK(accepted < trials * 3 / 4);
}

TEST_CASE("A weight keeps its sign in halves, and 22 bits or all above 2^-35", "[numbers]") {
  const auto widened = [](std::uint32_t bits) {
    Float16 half;
    half.bits = static_cast<std::uint16_t>(bits);
    return static_cast<double>(static_cast<float>(half));
  };
  std::uint32_t hi = 0;
  std::uint32_t lo = 0;
  for (int exponent = -149; exponent <= detail::cuda::top_exponent; ++exponent) {
    for (const float digits : {1.0F, -1.0F, 1.2345678F, -1.9999999F}) {
      const float weight = std::ldexp(digits, exponent);
      INFO(weight);
      detail::cuda::split_weight(weight, hi, lo);
      const double joined = widened(hi) + std::ldexp(widened(lo), -detail::cuda::lo_shift);
      CHECK(joined * weight > 0);
      CHECK(std::abs(joined - weight) <= std::max(std::abs(weight) * 0x1p-22, 0x1p-35));
      CHECK(hi != 0x8000U);
    }
  }
  detail::cuda::split_weight(-0.0F, hi, lo);
  CHECK(hi == 0x8000U);
  detail::cuda::split_weight(0.0F, hi, lo);
  CHECK((hi | lo) == 0);
}

}  // namespace
}  // namespace voxfuse::test
