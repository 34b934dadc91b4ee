// Which weights the tensor-core engines split into halves.
#include "cuda/split/weights.hpp"

#include <cmath>
#include <cstdint>
#include <vector>

#include "cuda/split/drift.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

TEST_CASE("A stray weight takes only its own input channel off the halves", "[numbers]") {
  using detail::cuda::exponent_span;
  detail::Geometry geometry{.in_channels = 4, .out_channels = 2};
  geometry.axes[2].kernel = 3;
  std::vector<double> weights(24, 1);
  const auto with = [&](double weight) {
    weights[geometry.weight_index(0, 1, 2, {0, 0, 1})] = weight;
    return detail::cuda::SplitWeights(geometry, weights);
  };
  CHECK(with(std::ldexp(1, -exponent_span)).input_exponents_of(0, 4).splits());
  CHECK(with(0).input_exponents_of(0, 4).splits());

  const detail::cuda::SplitWeights stray = with(-std::ldexp(1.5, -exponent_span - 1));
  CHECK(stray.input_exponents_of(0, 2).splits());
  CHECK(stray.input_exponents_of(3, 4).splits());
  CHECK_FALSE(stray.input_exponents_of(2, 1).splits());

  for (const double weight : {1e-40, HUGE_VAL, std::nan("")}) {
    CHECK_FALSE(with(weight).input_exponents_of(2, 1).splits());
  }
}

TEST_CASE("Long chains drift only under weights of mostly one sign", "[numbers]") {
  struct Fragment {
    std::uint32_t pairs[4];
  };
  constexpr int threads = 32;
  constexpr std::uint32_t mixed = 0x3c00'bc00;
  constexpr std::size_t steps = 27;
  // Pairs 1 and 3 of threads 8 to 11 are one row.
  const auto drifts = [&](std::uint32_t pair, std::size_t first_step) {
    std::vector<Fragment> fragments(steps * threads, {{mixed, mixed, mixed, mixed}});
    for (std::size_t i = first_step * 4; i < steps * 4; ++i) {
      fragments[i / 4 * threads + 8 + i % 4] = {{mixed, pair, mixed, pair}};
    }
    return detail::cuda::drifts(fragments.data(), threads, threads, steps);
  };
  CHECK_FALSE(drifts(mixed, 0));
  CHECK_FALSE(drifts(0x8000'8000, 0));
  CHECK(drifts(0x3c00'3c00, 0));
  CHECK(drifts(0xbc00'bc00, 15));
  CHECK_FALSE(drifts(0xbc00'bc00, 24));
}

TEST_CASE("A weight that is no stray keeps 22 bits in halves", "[numbers]") {
  const auto widened = [](std::uint32_t bits) {
    Float16 half;
    half.bits = static_cast<std::uint16_t>(bits);
    return static_cast<double>(static_cast<float>(half));
  };
  std::uint32_t hi = 0;
  std::uint32_t lo = 0;
  for (int exponent = detail::cuda::least_whole_exponent; exponent <= detail::cuda::top_exponent;
       ++exponent) {
    for (const float digits : {1.0F, -1.0F, 1.2345678F, -1.9999999F}) {
      const float weight = std::ldexp(digits, exponent);
      INFO(weight);
      detail::cuda::split_weight(weight, hi, lo);
      const double joined = widened(hi) + std::ldexp(widened(lo), -detail::cuda::lo_shift);
      CHECK(std::abs(joined - weight) <= std::abs(weight) * 0x1p-22);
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
