// Float32 accuracy from float16 units. An operand is scaled by a power of two and split:
//
//   x * scale = hi + lo / 2^11        w * x ~ w.hi * x.hi + (w.hi * x.lo + w.lo * x.hi) / 2^11
//
// This file splits the weights, on the host. tile.hpp splits the input.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <span>
#include <vector>
#include <voxfuse/float16.hpp>

#include "graph/geometry.hpp"
#include "kernel/program.hpp"

namespace voxfuse::detail::cuda {

/// The largest value of a tile, or of a channel's weights, is scaled to this exponent.
inline constexpr int top_exponent = 14;
inline constexpr int lo_shift = 11;
/// Down to this many binades below the largest, `hi` is a normal half and a value keeps 22 bits. A
/// smaller weight, unless it is zero, is a *stray*.
inline constexpr int exponent_span = 28;
inline constexpr int least_whole_exponent = top_exponent - exponent_span;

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
inline void split_weight(float scaled, std::uint32_t& hi, std::uint32_t& lo) {
  hi = take_half(scaled);
  scaled *= 1 << lo_shift;
  lo = take_half(scaled);
}

/// The scales of a layer's weights.
class SplitWeights {
 public:
  SplitWeights(const Geometry& geometry, std::span<const double> weights);

  /// For a tile of some input channels of a group. Empty if a stray meets one of them.
  [[nodiscard]] ExponentRange input_exponents_of(int first_input, int inputs) const;
  /// Whether each weight is its halves, to 22 bits, and their sum is finite.
  [[nodiscard]] bool halves_hold_all() const;
  /// What undoes each output channel's scale, and enough more for a whole block of channels.
  [[nodiscard]] std::vector<float> inverse_scales() const;
  static int scale_count(const Geometry& geometry) {
    return geometry.groups * geometry.out_channels + affine_padding;
  }

 private:
  static constexpr ExponentRange no_exponents{1, 0};

  std::vector<float> scales_;
  std::vector<bool> meets_strays_;            ///< for each input channel, of all groups together
  ExponentRange input_exponents_{-100, 127};  // the input's own scale must be a float too
};

}  // namespace voxfuse::detail::cuda
