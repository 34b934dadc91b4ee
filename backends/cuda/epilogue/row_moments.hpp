// The moments of two rows of values, each over a quad of lanes, as they go by.
#pragma once

#include <cstdint>

#include "cuda/epilogue/warp_sums.hpp"
#include "cuda/machine.hpp"
#include "cuda/ptx/instructions.hpp"

namespace voxfuse::detail::cuda {

/// As in `moments_of`, a scan may have to be repeated, twice at most.
class RowMoments {
 public:
  /// From the four values at `first`. Only the first call counts.
  template <int Count>
  __device__ __forceinline__ void take_pivots(const float (&values)[2][Count],
                                              const std::uint32_t (&masks)[2], int first) {
    if (has_pivots_) return;
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      sums_[row].scaled_pivot = quad_pivot({values[row][first], values[row][first + 3]},
                                           {(masks[row] & 1U) != 0, (masks[row] & 8U) != 0});
    }
    has_pivots_ = true;
  }

  /// `has_four(i)` tells whether the i-th four of a row count, and its mask which of each four.
  template <int Count, class HasFour>
  __device__ __forceinline__ void take(const float (&values)[2][Count],
                                       const std::uint32_t (&masks)[2], const HasFour& has_four) {
    // Short sums round less.
    OffsetSums<float> own[2] = {{sums_[0].scale, sums_[0].scaled_pivot},
                                {sums_[1].scale, sums_[1].scaled_pivot}};
#pragma unroll
    for (int four = 0; four < Count / 4; ++four) {
      if (!has_four(four)) continue;
#pragma unroll
      for (int i = 0; i < 8; ++i)
        add_if(masks[i % 2], 1U << i / 2, values[i % 2][4 * four + i / 2], own[i % 2]);
    }
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      sums_[row].offsets += own[row].offsets;
      sums_[row].squares += own[row].squares;
    }
  }

  /// `take` leaves the counting to the caller, who can do it for many values at once.
  __device__ __forceinline__ void count(int first_row, int second_row) {
    counts_[0] += first_row;
    counts_[1] += second_row;
  }

  /// Writes each row's partial to `target_of(row)` unless that is null, and returns whether they
  /// stand. If not, it is ready for another scan.
  template <class TargetOf>
  __device__ __forceinline__ bool settle(const Program& program, const TargetOf& target_of) {
    using Range = SquareRange<float>;
    bool repeats = false;
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      OffsetSums<float>& sums = sums_[row];
      sums = {sums.scale, sums.scaled_pivot, quad_sum(static_cast<float>(counts_[row])),
              quad_sum(sums.offsets), quad_sum(sums.squares)};
      const Partial<float> moments = sums.count > 0 ? sums.moments<M>() : Partial<float>{};
      Partial<float>* const target = target_of(row);
      if (target && lane() % 4 == 0) *target = moments;
      const bool underflows = program.needs_tiny_variance && sums.squares < Range::tiny &&
                              fabsf(moments.value) < Range::small_pivot;
      const bool rescales = sums.scale == 1 && (underflows || !(sums.squares < Range::huge));
      // An eps that outweighs squares that underflow also outweighs their error.
      const bool recentres =
          !rescales && sums.squares > 0 && fabsf(moments.drift) > 3 * moments.deviation;
      float scale = sums.scale;
      if (rescales) scale = underflows ? Range::rescale : 1 / Range::rescale;
      sums = {scale, (moments.value + (recentres ? moments.drift : 0)) * scale};
      counts_[row] = 0;
      repeats = repeats || (target && moments.count > 0 && (rescales || recentres));
    }
    return !__any_sync(~0U, repeats);
  }

 private:
  OffsetSums<float> sums_[2];
  int counts_[2] = {};
  bool has_pivots_ = false;
};

}  // namespace voxfuse::detail::cuda
