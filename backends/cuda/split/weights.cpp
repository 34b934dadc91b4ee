#include "cuda/split/weights.hpp"

#include <algorithm>
#include <cmath>

namespace voxfuse::detail::cuda {
namespace {

/// The largest and the smallest magnitudes of some weights, as bits. NaN and infinity are then the
/// largest, and zero less one is never the smallest.
struct Extremes {
  std::uint32_t largest = 0;
  std::uint32_t smallest = ~0U;
  std::uint32_t below_smallest_nonzero = ~0U;

  explicit Extremes(std::span<const double> weights) {
    for (const double weight : weights) {
      const auto size = same_bits<std::uint32_t>(std::abs(static_cast<float>(weight)));
      largest = std::max(largest, size);
      smallest = std::min(smallest, size);
      below_smallest_nonzero = std::min(below_smallest_nonzero, size - 1);
    }
  }
};

/// The least, over the taps, of the second smallest magnitude among an output's input channels.
std::uint32_t least_second_smallest(const Geometry& geometry, std::span<const double> weights,
                                    int group, int out) {
  std::vector<std::uint32_t> smallest(geometry.kernel().volume(), ~0U);
  std::uint32_t second = ~0U;
  for (int in = 0; in < geometry.in_channels; ++in) {
    const double* const kernel = &weights[geometry.weight_index(group, out, in, {})];
    for (std::size_t tap = 0; tap < smallest.size(); ++tap) {
      const auto size = same_bits<std::uint32_t>(std::abs(static_cast<float>(kernel[tap])));
      second = std::min(second, std::max(smallest[tap], size));
      smallest[tap] = std::min(smallest[tap], size);
    }
  }
  return geometry.in_channels > 1 ? second : 0;
}

}  // namespace

SplitWeights::SplitWeights(const Geometry& geometry, std::span<const double> weights)
    : scales_(scale_count(geometry), 1), inputs_(geometry.in_channels) {
  constexpr int least_exponent = -100;  // whose scale is still a float
  constexpr int widest_span = 80;       // so that a stray's scaled products do not underflow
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
    bool splits = std::isfinite(largest) && exponent >= least_exponent;
    const auto span_to = [&](std::uint32_t bits) {
      return bits == 0 ? endless_span : exponent - std::ilogb(same_bits<float>(bits));
    };
    for (int in = 0; splits && in < geometry.in_channels; ++in) {
      const Extremes& kernel = kernels[in];
      const int nonzero_span = kernel.largest == 0 ? 0 : span_to(kernel.below_smallest_nonzero + 1);
      inputs_[in].span = std::max(inputs_[in].span, span_to(kernel.smallest));
      inputs_[in].has_strays = inputs_[in].has_strays || nonzero_span > exponent_span;
      splits = nonzero_span <= widest_span;
    }
    if (!splits) {
      input_exponents_ = no_exponents;
      return;
    }
    pair_span_ =
        std::max(pair_span_, span_to(least_second_smallest(geometry, weights, group, out)));
    scales_[channel] = std::ldexp(1.0F, top_exponent - exponent);
    // Sums are multiplied by 2^(input exponent + offset), and corrections by 2^-11 of that.
    const int offset = exponent - 2 * top_exponent;
    input_exponents_.lowest = std::max(input_exponents_.lowest, -126 + lo_shift - offset);
    input_exponents_.highest = std::min(input_exponents_.highest, 127 - offset);
  }
}

ExponentRange SplitWeights::input_exponents_of(int first_input, int inputs) const {
  const auto met = std::span(inputs_)
                       .subspan(first_input)
                       .first(std::min<std::size_t>(inputs, inputs_.size() - first_input));
  return std::ranges::any_of(met, &Input::has_strays) ? no_exponents : input_exponents_;
}

std::vector<float> SplitWeights::inverse_scales() const {
  std::vector<float> inverses = scales_;
  for (float& scale : inverses) scale = 1 / scale;
  return inverses;
}

}  // namespace voxfuse::detail::cuda
