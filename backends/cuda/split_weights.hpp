// Float32 accuracy from float16 units. An operand is scaled by a power of two and split:
//
//   x * scale = hi + lo / 2^11        w * x ~ w.hi * x.hi + (w.hi * x.lo + w.lo * x.hi) / 2^11
//
// This file splits the weights, on the host. split_tile.hpp splits the input.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <span>
#include <vector>
#include <voxfuse/float16.hpp>

#include "geometry.hpp"
#include "kernel/program.hpp"

namespace voxfuse::detail::cuda {

/// The largest value of a tile, or of a channel's weights, is scaled to this exponent.
inline constexpr int top_exponent = 14;
inline constexpr int lo_shift = 11;
/// Values this many binades below the largest still keep 20 bits, and most keep 22.
inline constexpr int exponent_span = 30;

/// The exponents of a tile's largest value for which no factor leaves float's range.
/// Empty if the weights themselves cannot be split.
struct ExponentRange {
  int lowest;
  int highest;

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION bool splits() const { return lowest <= highest; }
};

/// Rounds to the nearest half, without a branch, and leaves what that loses in `value`.
inline std::uint32_t take_half(float& value) {
  constexpr std::int32_t least_exponent = 127 - 14;
  const auto bits = same_bits<std::uint32_t>(value);
  const std::int32_t exponent =
      std::max(static_cast<std::int32_t>(bits >> 23U & 0xffU), least_exponent);
  const auto power = [&](int more) { return same_bits<float>((exponent + more + 0U) << 23U); };
  // The sum has its last place where the half has.
  const std::uint32_t units = same_bits<std::uint32_t>(std::abs(value) + power(13)) & 0xfffU;
  value -= std::copysign(static_cast<float>(static_cast<int>(units)) * power(-10), value);
  return (bits >> 16U & 0x8000U) | ((((exponent - least_exponent) << 10) + units) & 0x7fffU);
}

/// Gives the bits of the two halves. A plain loop over this becomes vector instructions.
/// Only zero becomes zero, or infinity times a tiny weight would be NaN. And only -0 has -0 as its
/// `hi`, which marks a tap that is absent.
inline void split_weight(float scaled, std::uint32_t& hi, std::uint32_t& lo) {
  constexpr std::int32_t least_size = (127 - 24 - lo_shift) << 23;
  const auto bits = same_bits<std::uint32_t>(scaled);
  const auto size = static_cast<std::int32_t>(bits & 0x7fff'ffffU);
  const std::uint32_t nonzero = size == 0 ? 0U : ~0U;
  scaled = same_bits<float>((bits & 0x8000'0000U) | (std::max(size, least_size) & nonzero));
  hi = take_half(scaled);
  hi &= hi == 0x8000U ? ~nonzero : ~0U;
  scaled *= 1 << lo_shift;
  lo = take_half(scaled);
}

/// The scales of a layer's weights.
class SplitWeights {
 public:
  SplitWeights(const Geometry& geometry, std::span<const double> weights);

  [[nodiscard]] ExponentRange input_exponents() const { return input_exponents_; }
  /// Whether some output channel has only zeros for some input channel.
  [[nodiscard]] bool ignores_channels() const { return ignores_channels_; }
  /// What undoes each output channel's scale, and enough more for a whole block of channels.
  [[nodiscard]] std::vector<float> inverse_scales() const;
  static int scale_count(const Geometry& geometry) {
    return geometry.groups * geometry.out_channels + affine_padding;
  }

 private:
  std::vector<float> scales_;
  bool ignores_channels_ = false;
  ExponentRange input_exponents_{-100, 127};  // the input's own scale must be a float too
};

}  // namespace voxfuse::detail::cuda
