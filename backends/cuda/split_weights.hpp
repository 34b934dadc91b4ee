// Float32 accuracy from float16 units. An operand is scaled by a power of two and split:
//
//   x * scale = hi + lo / 2^11        w * x ~ w.hi * x.hi + (w.hi * x.lo + w.lo * x.hi) / 2^11
//
// This file splits the weights, on the host. split_tile.hpp splits the input.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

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
};

struct SplitWeight {
  float whole = 0;
  std::uint32_t hi = 0;  ///< the bits of a half
  std::uint32_t lo = 0;
};

class SplitWeights {
 public:
  SplitWeights(const Geometry& geometry, std::span<const double> weights);

  /// Channels count within the group. Zero for those that only pad a tile.
  [[nodiscard]] SplitWeight at(int group, int out_channel, int in_channel, Index3 tap) const;
  [[nodiscard]] ExponentRange input_exponents() const { return input_exponents_; }
  /// What undoes each output channel's scale, and enough more for a whole block of channels.
  [[nodiscard]] std::vector<float> inverse_scales() const;
  static int scale_count(const Geometry& geometry) {
    return geometry.groups * geometry.out_channels + affine_padding;
  }

 private:
  const Geometry& geometry_;
  std::span<const double> weights_;
  std::vector<float> scales_;
  ExponentRange input_exponents_{-100, 127};  // the input's own scale must be a float too
};

}  // namespace voxfuse::detail::cuda
