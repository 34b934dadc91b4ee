// Takes the scale from a staged tile, and splits its values as split_weights.hpp describes.
#pragma once

#include <cuda_fp16.h>

#include <cstdint>

#include "cuda/instructions.hpp"
#include "cuda/machine.hpp"
#include "cuda/split_weights.hpp"
#include "kernel/team.hpp"

namespace voxfuse::detail::cuda {

inline constexpr int team_warps = gpu_team_size / warp_size;
inline constexpr float lo_factor = 1.0F / (1 << lo_shift);

/// The largest and the smallest nonzero magnitude. As bits, NaN and infinity are the largest.
struct alignas(8) Magnitudes {
  float largest = 0;
  /// Its bits without the sign, less one, so that zero wraps around and never wins.
  std::uint32_t below_smallest = ~0U;

  template <class... Float>
  __device__ __forceinline__ void include(Float... values) {
    ((largest = M::max(largest, fabsf(values))), ...);
    ((below_smallest = min(below_smallest, 2 * __float_as_uint(values) - 1)), ...);
  }
};

struct TileScale {
  float factor;
  float inverse;

  /// Otherwise the tile stays in float32 and is multiplied without tensor cores.
  [[nodiscard]] __device__ __forceinline__ bool splits() const { return inverse != 0; }
};

/// Call with the whole team; holds one barrier. `by_warp` is scratch for `team_warps` entries.
template <class Team>
__device__ __forceinline__ TileScale team_scale(const Team& team, Magnitudes own,
                                                Magnitudes* by_warp, ExponentRange allowed) {
  std::uint32_t largest = warp_max(__float_as_uint(own.largest) & 0x7fffffffU);
  std::uint32_t below_smallest = warp_min(own.below_smallest);
  if (team.team_rank() % warp_size == 0) {
    by_warp[team.team_rank() / warp_size] = {__uint_as_float(largest), below_smallest};
  }
  M::barrier(team);
#pragma unroll
  for (int warp = 0; warp < team_warps; ++warp) {
    largest = max(largest, __float_as_uint(by_warp[warp].largest));
    below_smallest = min(below_smallest, by_warp[warp].below_smallest);
  }
  const auto exponent_of = [](std::uint32_t bits) { return static_cast<int>(bits >> 24U) - 127; };
  const auto power_of_two = [](int exponent) { return __int_as_float((exponent + 127) << 23); };
  const bool all_zero = largest == 0;
  const int top = all_zero ? allowed.lowest : exponent_of(2 * largest);
  const int bottom = all_zero ? top : exponent_of(below_smallest + 1);
  if (top < allowed.lowest || top > allowed.highest || top - bottom > exponent_span) {
    return {};
  }
  return {power_of_two(top_exponent - top), power_of_two(top - top_exponent)};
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
