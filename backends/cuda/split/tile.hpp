// Takes the scale from a staged tile, and splits its values as weights.hpp describes.
#pragma once

#include <cuda_fp16.h>

#include <cstdint>

#include "cuda/machine.hpp"
#include "cuda/ptx/instructions.hpp"
#include "cuda/split/weights.hpp"
#include "kernel/team.hpp"

namespace voxfuse::detail::cuda {

inline constexpr float lo_factor = 1.0F / (1 << lo_shift);

__device__ __forceinline__ float power_of_two(int exponent) {
  return __int_as_float((exponent + 127) << 23);
}

/// The largest and the smallest nonzero magnitude. As bits, NaN and infinity are the largest.
struct alignas(8) Magnitudes {
  float largest = 0;
  /// Its bits without the sign, less one, so that zero wraps around and never wins.
  std::uint32_t below_smallest = ~0U;

  template <class... Float>
  __device__ __forceinline__ void include(Float... values) {
    ((largest = M::max(largest, fabsf(values))), ...);
    (include_small(values), ...);
  }

  __device__ __forceinline__ void include_small(float value) {
    below_smallest = min(below_smallest, 2 * __float_as_uint(value) - 1);
  }

  /// To within its last bit. NaN if all are zero, which is then below no limit.
  [[nodiscard]] __device__ __forceinline__ float smallest() const {
    return __uint_as_float(below_smallest / 2 | 1U);
  }
};

struct TileScale {
  float factor;
  float inverse;

  /// Otherwise the tile stays in float32 and takes other products.
  [[nodiscard]] __device__ __forceinline__ bool splits() const { return inverse != 0; }
};

/// Of a tile's largest and smallest nonzero magnitudes.
struct TileExponents {
  int top;
  int bottom;
  bool all_zero;
};

/// A reduction also tells the compiler that all lanes will branch alike.
__device__ __forceinline__ Magnitudes warp_magnitudes(Magnitudes own) {
  return {__uint_as_float(warp_max(__float_as_uint(own.largest) & 0x7fffffffU)),
          warp_min(own.below_smallest)};
}

__device__ __forceinline__ TileExponents warp_exponents(Magnitudes own) {
  const Magnitudes all = warp_magnitudes(own);
  const std::uint32_t largest = __float_as_uint(all.largest);
  const auto exponent_of = [](std::uint32_t bits) { return static_cast<int>(bits >> 24U) - 127; };
  return {exponent_of(2 * largest), exponent_of(all.below_smallest + 1), largest == 0};
}

/// Call with the whole team; holds one barrier. `by_warp` is scratch for `team_warps` entries.
template <class Team>
__device__ __forceinline__ TileExponents team_exponents(const Team& team, Magnitudes own,
                                                        Magnitudes* by_warp) {
  const Magnitudes of_warp = warp_magnitudes(own);
  if (team.team_rank() % warp_size == 0) by_warp[team.team_rank() / warp_size] = of_warp;
  M::barrier(team);
  return warp_exponents(by_warp[team.team_rank() % team_warps]);
}

__device__ __forceinline__ TileScale scale_of(TileExponents tile, ExponentRange allowed) {
  const int top = tile.all_zero ? allowed.lowest : tile.top;
  if (top < allowed.lowest || top > allowed.highest ||
      (!tile.all_zero && top - tile.bottom > exponent_span)) {
    return {};
  }
  return {power_of_two(top_exponent - top), power_of_two(top - top_exponent)};
}

template <class Team>
__device__ __forceinline__ TileScale team_scale(const Team& team, Magnitudes own,
                                                Magnitudes* by_warp, ExponentRange allowed) {
  return scale_of(team_exponents(team, own, by_warp), allowed);
}

/// One scale for several tiles: that of the largest so far. Once a tile does not split, none does.
class RunningScale {
 public:
  /// Zero while no sums have a scale.
  [[nodiscard]] __device__ __forceinline__ float inverse() const { return inverse_; }

  __device__ __forceinline__ TileScale next(TileExponents tile, ExponentRange allowed) {
    // Earlier sums must not underflow as they take the new scale, and then a few more.
    constexpr int largest_rise = 24;
    if (!tile.all_zero) {
      top_ = top_ != none && tile.top > top_ + largest_rise ? failed : max(top_, tile.top);
    }
    const TileScale scale =
        scale_of({top_, tile.all_zero ? top_ : tile.bottom, top_ == none}, allowed);
    if (!scale.splits()) top_ = failed;
    inverse_ = top_ == none ? 0 : scale.inverse;
    return scale;
  }

 private:
  static constexpr int none = -1000;
  static constexpr int failed = 1000;

  int top_ = none;
  float inverse_ = 0;
};

__device__ __forceinline__ __half2 halves_of(std::uint32_t bits) {
  return *reinterpret_cast<__half2*>(&bits);
}

/// The halves of two values, the first in the low bits.
struct SplitPair {
  std::uint32_t hi;
  std::uint32_t lo;
};

__device__ __forceinline__ SplitPair split(float first, float second, float factor) {
  const auto bits = [](__half2 halves) { return *reinterpret_cast<std::uint32_t*>(&halves); };
  first *= factor;
  second *= factor;
  const __half2 hi = __floats2half2_rn(first, second);
  const __half2 lo = __floats2half2_rn((first - __low2float(hi)) * (1 << lo_shift),
                                       (second - __high2float(hi)) * (1 << lo_shift));
  return {bits(hi), bits(lo)};
}

}  // namespace voxfuse::detail::cuda
