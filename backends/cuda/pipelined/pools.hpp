// Joins a piece into the windows of a pool: one voxel or 2 x 2 of them in a plane, through any
// number of planes. One thread meets all planes of a window in turn, and gathers them in the
// target.
#pragma once

#include <cstdint>

#include "cuda/pipelined/piece.hpp"
#include "kernel/summary.hpp"

namespace voxfuse::detail::cuda::pipelined {

/// A minimum is the maximum of the negated values.
template <class Fold, int Side, int Units, int Voxels>
__device__ __forceinline__ void pool_as(const Pooling& pooling, const Piece<Units, Voxels>& piece,
                                        const float (&values)[4 * Units][Voxels], int step) {
  const float sign = pooling.reducer == Reducer::min ? -1 : 1;
  const float factor = Fold::sums ? pooling.scale.as<float>() : sign;
  const auto start = Fold::template start<float>();
  const auto term = [&](int row, int voxel) {
    return piece.has(row, voxel) ? values[row][voxel] * factor : start;
  };
#pragma unroll
  for (int number = 0; number < Voxels; number += Side) {
    const Index3 voxel = piece.voxel(number, step, {1, 1, 1});
    const Division plane = pooling.d.size(voxel.d);
    const Index3 at{plane.quotient, voxel.h / Side, voxel.w / Side};
    const bool writes = voxel.w % Side == 0 && at.d < pooling.d.outputs &&
                        at.h < pooling.h.outputs && at.w < pooling.w.outputs;
    const auto target_of = [&](int row) {
      return pooling.target.at<float>(piece.sample(), piece.place(row / 4).first_channel + row % 4,
                                      at);
    };
    std::uint32_t earlier[4 * Units];
#pragma unroll
    for (int row = 0; row < 4 * Units; ++row) {
      earlier[row] = __float_as_uint(sign * start);
      load_coherent_if(writes && plane.remainder > 0 && piece.has(row, number), target_of(row),
                       earlier[row]);
    }
#pragma unroll
    for (int row = 0; row < 4 * Units; ++row) {
      float result = term(row, number);
      if constexpr (Side == 2) {
        result = Fold::join(result, term(row, number + 1));
        result = Fold::join(result, __shfl_xor_sync(~0U, result, 4));
      }
      store_packet_if(writes && piece.has(row, number), target_of(row),
                      sign * Fold::join(sign * __uint_as_float(earlier[row]), result));
    }
  }
}

template <int Units, int Voxels>
__device__ __forceinline__ void pool_piece(const Pooling& pooling,
                                           const Piece<Units, Voxels>& piece,
                                           const float (&values)[4 * Units][Voxels], int step) {
  const auto with = [&](auto fold) {
    pooling.w.size.divisor() == 2 ? pool_as<decltype(fold), 2>(pooling, piece, values, step)
                                  : pool_as<decltype(fold), 1>(pooling, piece, values, step);
  };
  pooling.reducer == Reducer::sum ? with(Fold<M, Reducer::sum>{}) : with(Fold<M, Reducer::max>{});
}

}  // namespace voxfuse::detail::cuda::pipelined
