#include "cuda/split/weights.hpp"

#include <algorithm>
#include <cmath>

namespace voxfuse::detail::cuda {
namespace {

/// The largest and the smallest magnitudes of some weights, as bits. NaN and infinity are then the
/// largest, and zero less one is never the smallest.
struct Extremes {
  std::uint32_t largest = 0;
  std::uint32_t below_smallest_nonzero = ~0U;

  explicit Extremes(std::span<const double> weights) {
    for (const double weight : weights) {
      const auto size = same_bits<std::uint32_t>(std::abs(static_cast<float>(weight)));
      largest = std::max(largest, size);
      below_smallest_nonzero = std::min(below_smallest_nonzero, size - 1);
    }
  }
};

}  // namespace

SplitWeights::SplitWeights(const Geometry& geometry, std::span<const double> weights)
    : scales_(scale_count(geometry), 1), meets_strays_(geometry.in_channels) {
  constexpr int least_exponent = -100;  // whose scale is still a float
  const std::int64_t taps = geometry.kernel().volume();
  std::vector<Extremes> kernels;
  for (int channel = 0; channel < geometry.groups * geometry.out_channels; ++channel) {
    const int group = channel / geometry.out_channels;
    const int out = channel % geometry.out_channels;
    kernels.clear();
    for (int in = 0; in < geometry.in_channels; ++in) {
      kernels.emplace_back(weights.subspan(geometry.weight_index(group, out, in, {}), taps));
    }
    const auto largest =
        same_bits<float>(std::ranges::max(kernels, {}, &Extremes::largest).largest);
    if (largest == 0) continue;
    const int exponent = std::ilogb(largest);
    if (!std::isfinite(largest) || exponent < least_exponent) {
      input_exponents_ = no_exponents;
      return;
    }
    for (int in = 0; in < geometry.in_channels; ++in) {
      const auto smallest = same_bits<float>(kernels[in].below_smallest_nonzero + 1);
      if (smallest != 0 && exponent - std::ilogb(smallest) > exponent_span)
        meets_strays_[in] = true;
    }
    scales_[channel] = std::ldexp(1.0F, top_exponent - exponent);
    // Sums are multiplied by 2^(input exponent + offset), and corrections by 2^-11 of that.
    const int offset = exponent - 2 * top_exponent;
    input_exponents_.lowest = std::max(input_exponents_.lowest, -126 + lo_shift - offset);
    input_exponents_.highest = std::min(input_exponents_.highest, 127 - offset);
  }
}

ExponentRange SplitWeights::input_exponents_of(int first_input, int inputs) const {
  const int end = std::min(first_input + inputs, static_cast<int>(meets_strays_.size()));
  for (int in = first_input; in < end; ++in) {
    if (meets_strays_[in]) return no_exponents;
  }
  return input_exponents_;
}

bool SplitWeights::halves_hold_all() const {
  const float scale_of_largest = std::ldexp(1.0F, top_exponent - 127);  // which may round up
  return input_exponents_of(0, static_cast<int>(meets_strays_.size())).splits() &&
         std::ranges::min(scales_) > scale_of_largest;
}

std::vector<float> SplitWeights::inverse_scales() const {
  std::vector<float> inverses = scales_;
  for (float& scale : inverses) scale = 1 / scale;
  return inverses;
}

}  // namespace voxfuse::detail::cuda
