// Sums over the values that a warp's matrix products leave in its registers.
#pragma once

#include <cstdint>

#include "kernel/summary.hpp"

namespace voxfuse::detail::cuda {

/// Over the four lanes that hold one channel.
__device__ __forceinline__ float quad_sum(float x) {
  x += __shfl_xor_sync(~0U, x, 1);
  return x + __shfl_xor_sync(~0U, x, 2);
}

/// The mean of two values of each lane in a quad, or 0 if that is not finite. Only voxels count:
/// any other value could lie so far off that no repeated scan recovers.
__device__ __forceinline__ float quad_pivot(const float (&values)[2], const bool (&are_voxels)[2]) {
  const float eighths =
      quad_sum((are_voxels[0] ? 0.125F * values[0] : 0) + (are_voxels[1] ? 0.125F * values[1] : 0));
  const float share = quad_sum((are_voxels[0] ? 0.125F : 0) + (are_voxels[1] ? 0.125F : 0));
  const float mean = __fdividef(eighths, share);
  return is_finite(mean) ? mean : 0;
}

/// `OffsetSums::add`, less the count, if `mask` has `bit`. The compiler would turn a condition into
/// selections.
__device__ __forceinline__ void add_if(std::uint32_t mask, std::uint32_t bit, float x,
                                       OffsetSums<float>& sums) {
  asm("{ .reg .pred p; .reg .b32 t; and.b32 t, %2, %3; setp.ne.b32 p, t, 0; "
      "@p add.f32 %0, %0, %4; @p fma.rn.f32 %1, %4, %4, %1; }"
      : "+f"(sums.offsets), "+f"(sums.squares)
      : "r"(mask), "r"(bit), "f"(x * sums.scale - sums.scaled_pivot));
}

/// Folds values over the eight quads of a warp. Each round halves those that a lane holds, until
/// `values[8 * i]` is the fold of what was `values[8 * i + lane / 4]`.
template <class Fold, int Count>
__device__ __forceinline__ void fold_quads(float (&values)[Count], int lane) {
#pragma unroll
  for (int bit = 4; bit > 0; bit /= 2) {
    const bool upper = (lane & 4 * bit) != 0;
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      if (i % 8 >= bit) continue;
      const float other = __shfl_xor_sync(~0U, upper ? values[i] : values[i + bit], 4 * bit);
      values[i] = Fold::join(upper ? values[i + bit] : values[i], other);
    }
  }
}

}  // namespace voxfuse::detail::cuda
