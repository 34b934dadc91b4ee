#include "cuda/split_weights.hpp"

#include <cuda_fp16.h>

#include <algorithm>
#include <cmath>

namespace voxfuse::detail::cuda {

SplitWeights::SplitWeights(const Geometry& geometry, std::span<const double> weights)
    : geometry_(geometry), weights_(weights), shifts_(geometry.out_channels) {
  const std::int64_t taps = geometry.kernel().volume();
  bool splittable = true;
  for (int out = 0; out < geometry.out_channels; ++out) {
    float largest = 0;
    float smallest = HUGE_VALF;
    for (int in = 0; in < geometry.in_channels; ++in) {
      for (const double weight : weights.subspan(geometry.weight_index(0, out, in, {}), taps)) {
        const float size = std::abs(static_cast<float>(weight));
        splittable = splittable && std::isfinite(size);
        largest = std::max(largest, size);
        if (size > 0) smallest = std::min(smallest, size);
      }
    }
    if (largest == 0 || !splittable) continue;
    const int exponent = std::ilogb(largest);
    splittable = exponent - std::ilogb(smallest) <= exponent_span && exponent >= -100;
    shifts_[out] = top_exponent - exponent;
    // Sums are multiplied by 2^(input exponent + offset), and corrections by 2^-11 of that.
    const int offset = exponent - 2 * top_exponent;
    input_exponents_.lowest = std::max(input_exponents_.lowest, -126 + lo_shift - offset);
    input_exponents_.highest = std::min(input_exponents_.highest, 127 - offset);
  }
  if (!splittable) input_exponents_ = {1, 0};
}

float SplitWeights::whole(int out_channel, int in_channel, Index3 tap) const {
  const Index3 kernel = geometry_.kernel();
  if (geometry_.transposed)
    tap = {kernel.d - 1 - tap.d, kernel.h - 1 - tap.h, kernel.w - 1 - tap.w};
  return static_cast<float>(weights_[geometry_.weight_index(0, out_channel, in_channel, tap)]);
}

SplitWeight SplitWeights::at(int out_channel, int in_channel, Index3 tap) const {
  if (out_channel >= geometry_.out_channels || in_channel >= geometry_.in_channels) return {};
  const float weight = whole(out_channel, in_channel, tap);
  const float scaled = std::ldexp(weight, shifts_[out_channel]);
  const __half hi = __float2half_rn(scaled);
  const __half lo = __float2half_rn((scaled - __half2float(hi)) * (1 << lo_shift));
  return {weight, __half_raw(hi).x, __half_raw(lo).x};
}

std::vector<float> SplitWeights::inverse_scales(int padded_channels) const {
  std::vector<float> scales(padded_channels, 1);
  std::transform(shifts_.begin(), shifts_.end(), scales.begin(),
                 [](int shift) { return std::ldexp(1.0F, -shift); });
  return scales;
}

}  // namespace voxfuse::detail::cuda
