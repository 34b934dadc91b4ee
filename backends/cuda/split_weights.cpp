#include "cuda/split_weights.hpp"

#include <cuda_fp16.h>

#include <algorithm>
#include <cmath>

namespace voxfuse::detail::cuda {

SplitWeights::SplitWeights(const Geometry& geometry, std::span<const double> weights)
    : geometry_(geometry), weights_(weights), scales_(scale_count(geometry), 1) {
  const std::int64_t taps = geometry.kernel().volume();
  bool splittable = true;
  for (int channel = 0; channel < geometry.groups * geometry.out_channels; ++channel) {
    const int group = channel / geometry.out_channels;
    const int out = channel % geometry.out_channels;
    float largest = 0;
    float smallest = HUGE_VALF;
    for (int in = 0; in < geometry.in_channels; ++in) {
      for (const double weight : weights.subspan(geometry.weight_index(group, out, in, {}), taps)) {
        const float size = std::abs(static_cast<float>(weight));
        splittable = splittable && std::isfinite(size);
        largest = std::max(largest, size);
        if (size > 0) smallest = std::min(smallest, size);
      }
    }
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

SplitWeight SplitWeights::at(int group, int out_channel, int in_channel, Index3 tap) const {
  if (out_channel >= geometry_.out_channels || in_channel >= geometry_.in_channels) return {};
  const auto weight =
      static_cast<float>(weights_[geometry_.weight_index(group, out_channel, in_channel, tap)]);
  const float scaled = weight * scales_[group * geometry_.out_channels + out_channel];
  const __half hi = __float2half_rn(scaled);
  const __half lo = __float2half_rn((scaled - __half2float(hi)) * (1 << lo_shift));
  return {weight, __half_raw(hi).x, __half_raw(lo).x};
}

std::vector<float> SplitWeights::inverse_scales() const {
  std::vector<float> inverses = scales_;
  for (float& scale : inverses) scale = 1 / scale;
  return inverses;
}

}  // namespace voxfuse::detail::cuda
