#include "cuda/split_weights.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <set>

namespace voxfuse::detail::cuda {
namespace {

using TapSets = std::set<std::vector<int>>;

/// The taps that an input coordinate meets, once for each way in which borders and strides allow.
TapSets taps_met_along(const AxisGeometry& axis, bool transposed) {
  const std::int64_t stride = axis.stride;
  const auto distance = [&](int tap) { return std::int64_t{tap} * axis.dilation - axis.padding; };
  const auto meets = [&](std::int64_t input, int tap) {
    const std::int64_t scaled = transposed ? input * stride + distance(tap) : input - distance(tap);
    const std::int64_t unit = transposed ? 1 : stride;
    return scaled >= 0 && scaled % unit == 0 && scaled / unit < axis.output;
  };
  TapSets sets;
  const auto add = [&](std::int64_t input) {
    if (input < 0 || input >= axis.input) return;
    std::vector<int> taps;
    for (int tap = 0; tap < axis.kernel; ++tap) {
      if (meets(input, tap)) taps.push_back(tap);
    }
    if (!taps.empty()) sets.insert(taps);
  };
  // A set changes only where the input begins, and where a tap's outputs begin or end.
  for (int tap = 0; tap < axis.kernel; ++tap) {
    add(transposed ? 0 : (distance(tap) % stride + stride) % stride);
    for (const int output : {0, axis.output}) {
      add(transposed ? divide_up(output - distance(tap), stride) : output * stride + distance(tap));
    }
  }
  return sets;
}

/// A weight more than `exponent_span` below its channel's largest is a stray, and keeps few bits.
/// That is harmless if each voxel that meets it also meets a large weight of the same kernel:
/// however large the voxel, its error then vanishes beside what it adds to the next output.
class StrayRule {
 public:
  explicit StrayRule(const Geometry& geometry) : geometry_(geometry) {
    for (std::size_t index = 0; index < met_.size(); ++index) {
      const AxisGeometry& axis = geometry.axes[index];
      met_[index] = taps_met_along(axis, geometry.transposed);
      // Otherwise the padding may show a voxel that meets no tap in its own place.
      applies_ = applies_ && (geometry.padding_mode == PaddingMode::zeros ||
                              (axis.stride == 1 && axis.dilation <= axis.output));
    }
  }

  /// `exponent` is that of the output channel's largest weight.
  [[nodiscard]] bool allows(std::span<const double> weights, int group, int out,
                            int exponent) const {
    constexpr int large_span = 16;
    const double least_whole = std::ldexp(1.0, exponent - exponent_span);
    const auto is_stray = [&](double weight) {
      return weight != 0 && std::abs(weight) < least_whole;
    };
    for (int in = 0; in < geometry_.in_channels; ++in) {
      const auto kernel =
          weights.subspan(geometry_.weight_index(group, out, in, {}), geometry_.kernel().volume());
      if (std::ranges::any_of(kernel, is_stray) &&
          !(applies_ && each_voxel_meets(kernel, std::ldexp(1.0, exponent - large_span)))) {
        return false;
      }
    }
    return true;
  }

 private:
  [[nodiscard]] bool each_voxel_meets(std::span<const double> kernel, double least) const {
    return std::ranges::all_of(met_[0], [&](const auto& planes) {
      return std::ranges::all_of(met_[1], [&](const auto& rows) {
        return std::ranges::all_of(met_[2], [&](const auto& columns) {
          return largest_among(kernel, planes, rows, columns) >= least;
        });
      });
    });
  }

  [[nodiscard]] double largest_among(std::span<const double> kernel, std::span<const int> planes,
                                     std::span<const int> rows,
                                     std::span<const int> columns) const {
    double largest = 0;
    for (const int d : planes) {
      for (const int h : rows) {
        for (const int w : columns) {
          largest = std::max(largest, std::abs(kernel[geometry_.weight_index(0, 0, 0, {d, h, w})]));
        }
      }
    }
    return largest;
  }

  const Geometry& geometry_;
  std::array<TapSets, 3> met_;
  bool applies_ = true;
};

}  // namespace

SplitWeights::SplitWeights(const Geometry& geometry, std::span<const double> weights)
    : scales_(scale_count(geometry), 1) {
  const std::int64_t taps = geometry.kernel().volume();
  bool splittable = true;
  std::optional<StrayRule> strays;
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
    splittable = exponent >= -100;
    if (splittable && exponent - std::ilogb(smallest) > exponent_span) {
      if (!strays) strays.emplace(geometry);
      splittable = std::ldexp(smallest, top_exponent - exponent) != 0 &&
                   strays->allows(weights, group, out, exponent);
    }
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
