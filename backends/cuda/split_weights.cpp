#include "cuda/split_weights.hpp"

#include <algorithm>
#include <cmath>

namespace voxfuse::detail::cuda {

SplitWeights::SplitWeights(const Geometry& geometry, std::span<const double> weights)
    : scales_(scale_count(geometry), 1) {
  const std::int64_t taps = geometry.kernel().volume();
  bool splittable = true;
  for (int channel = 0; channel < geometry.groups * geometry.out_channels; ++channel) {
    const int group = channel / geometry.out_channels;
    const int out = channel % geometry.out_channels;
    // As bits, NaN and infinity are the largest, and zero less one is never the smallest.
    std::uint32_t largest_bits = 0;
    std::uint32_t below_smallest = ~0U;
    for (int in = 0; in < geometry.in_channels; ++in) {
      std::uint32_t kernel_largest = 0;
      for (const double weight : weights.subspan(geometry.weight_index(group, out, in, {}), taps)) {
        const auto size = same_bits<std::uint32_t>(std::abs(static_cast<float>(weight)));
        kernel_largest = std::max(kernel_largest, size);
        below_smallest = std::min(below_smallest, size - 1);
      }
      largest_bits = std::max(largest_bits, kernel_largest);
      ignores_channels_ = ignores_channels_ || kernel_largest == 0;
    }
    const auto largest = same_bits<float>(largest_bits);
    const auto smallest = same_bits<float>(below_smallest + 1);
    splittable = splittable && std::isfinite(largest);
    if (largest == 0 || !splittable) continue;
    const int exponent = std::ilogb(largest);
    splittable = exponent - std::ilogb(smallest) <= exponent_span && exponent >= -100;
    if (!splittable) continue;
    scales_[channel] = std::ldexp(1.0F, top_exponent - exponent);
    // Sums are multiplied by 2^(input exponent + offset), and corrections by 2^-11 of that.
    const int offset = exponent - 2 * top_exponent;
    input_exponents_.lowest = std::max(input_exponents_.lowest, -126 + lo_shift - offset);
    input_exponents_.highest = std::min(input_exponents_.highest, 127 - offset);
  }
  if (!splittable) input_exponents_ = {1, 0};
}

std::vector<float> SplitWeights::inverse_scales() const {
  std::vector<float> inverses = scales_;
  for (float& scale : inverses) scale = 1 / scale;
  return inverses;
}

}  // namespace voxfuse::detail::cuda
