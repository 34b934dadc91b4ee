// The moments of a piece's channels over a warp's voxels, as they go by. They are sums of offsets
// from the mean so far, so that a large mean cancels nothing. They stay in team scratch.
#pragma once

#include <cstdint>

#include "cuda/epilogue/warp_sums.hpp"
#include "cuda/pipelined/piece.hpp"

namespace voxfuse::detail::cuda::pipelined {

/// Of each pair of units, a lane looks after one channel. Of a unit alone, two lanes do the same.
template <int Units, int Voxels>
class RunningMoments {
 public:
  using Values = typename Piece<Units, Voxels>::Values;

  __device__ __forceinline__ RunningMoments(UnitMoments* records, int lane)
      : records_(records), lane_(lane), channel_(lane % 4 * 4 + lane / 8) {}

  __device__ __forceinline__ void begin_item(const Piece<Units, Voxels>& piece, bool is_first,
                                             bool needs_tiny_variance) const {
    const int place = lane_ % 4 * 8;
#pragma unroll
    for (int unit = 0; unit < Units; ++unit) {
      unsigned own = 0;
#pragma unroll
      for (int voxel = 0; voxel < Voxels; ++voxel) own += piece.has(4 * unit, voxel) ? 1 : 0;
      const unsigned voxels = __reduce_add_sync(~0U, own << place) >> place & 0xffU;
      if (lane_ < unit_strands) records_[unit].voxels[lane_].of_step = static_cast<float>(voxels);
      if (lane_ < unit_strands && is_first) records_[unit].voxels[lane_].earlier = 0;
    }
    __syncwarp();
    if (!is_first) return;
    OffsetSums<float> sums[pairs];
    for (OffsetSums<float>& own : sums) own.scale = needs_tiny_variance ? Range::rescale : 1;
    write(sums);
  }

  __device__ __forceinline__ void take(const Piece<Units, Voxels>& piece, const Values& values,
                                       int earlier_steps) const {
    // The first values are scanned once more, for their mean.
    bool has_pivot = earlier_steps > 0;
    if (!has_pivot) {
      bool starts = false;
#pragma unroll
      for (int pair = 0; pair < pairs; ++pair)
        starts = starts || (voxels_of(pair).earlier == 0 && voxels_of(pair).of_step > 0);
      has_pivot = !__any_sync(~0U, starts);
    }
#pragma unroll 1
    while (true) {
      OffsetSums<float> before[pairs];
      OffsetSums<float> sums[pairs];
      float2 more[pairs];
      read(before, earlier_steps + 1);
      sum_offsets(piece, values, more);
      bool overflows[pairs];
      bool any_overflows = false;
#pragma unroll
      for (int pair = 0; pair < pairs; ++pair) {
        sums[pair] = before[pair];
        sums[pair].offsets += more[pair].x;
        sums[pair].squares += more[pair].y;
        overflows[pair] = !(sums[pair].squares < Range::huge) && sums[pair].scale >= 1;
        any_overflows = any_overflows || overflows[pair];
        recentre(sums[pair]);
      }
      any_overflows = __any_sync(~0U, any_overflows);
      if (__builtin_expect(has_pivot && !any_overflows, 1)) return write(sums);
#pragma unroll
      for (int pair = 0; pair < pairs; ++pair) {
        const OffsetSums<float>& old = before[pair];
        const float by = overflows[pair] ? 1 / Range::rescale : 1;
        const bool keeps_pivot = any_overflows || voxels_of(pair).earlier > 0;
        sums[pair] = {old.scale * by, keeps_pivot ? old.scaled_pivot * by : sums[pair].scaled_pivot,
                      0, old.offsets * by, old.squares * by * by};
      }
      has_pivot = has_pivot || !any_overflows;
      write(sums);
    }
  }

  /// Ends an item whose sums go on in the next.
  __device__ __forceinline__ void carry_on(int steps) const {
    __syncwarp();
    if (lane_ >= Units * unit_strands) return;
    UnitMoments::Voxels& voxels = records_[lane_ / unit_strands].voxels[lane_ % unit_strands];
    voxels.earlier += voxels.of_step * static_cast<float>(steps);
  }

  /// Calls `body(unit, channel, moments)` for this lane's channels of its strands.
  template <class Body>
  __device__ __forceinline__ void finish(int steps, const Body& body) const {
    OffsetSums<float> sums[pairs];
    read(sums, steps);
#pragma unroll
    for (int pair = 0; pair < pairs; ++pair) {
      body(unit_of(pair), lane_ / 8,
           sums[pair].count > 0 ? sums[pair].template moments<M>() : Partial<float>{});
    }
  }

 private:
  using Range = SquareRange<float>;
  static constexpr int pairs = (Units + 1) / 2;

  [[nodiscard]] __device__ __forceinline__ int unit_of(int pair) const {
    return 2 * pair + (2 * pair + 1 < Units ? lane_ / 4 % 2 : 0);
  }

  [[nodiscard]] __device__ __forceinline__ UnitMoments::Voxels voxels_of(int pair) const {
    return read_now(records_[unit_of(pair)].voxels[lane_ % 4]);
  }

  __device__ __forceinline__ void read(OffsetSums<float> (&sums)[pairs], int steps) const {
#pragma unroll
    for (int pair = 0; pair < pairs; ++pair) {
      const UnitMoments& record = records_[unit_of(pair)];
      const UnitMoments::Voxels voxels = voxels_of(pair);
      sums[pair] = {read_now(record.scale[channel_]), read_now(record.scaled_pivot[channel_]),
                    voxels.earlier + voxels.of_step * static_cast<float>(steps),
                    read_now(record.offsets[channel_]), read_now(record.squares[channel_])};
    }
  }

  __device__ __forceinline__ void write(const OffsetSums<float> (&sums)[pairs]) const {
    __syncwarp();
#pragma unroll
    for (int pair = 0; pair < pairs; ++pair) {
      UnitMoments& record = records_[unit_of(pair)];
      record.scale[channel_] = sums[pair].scale;
      record.scaled_pivot[channel_] = sums[pair].scaled_pivot;
      record.offsets[channel_] = sums[pair].offsets;
      record.squares[channel_] = sums[pair].squares;
    }
    __syncwarp();
  }

  __device__ __forceinline__ static void recentre(OffsetSums<float>& sums) {
    const float mean = sums.scaled_pivot + sums.offsets * M::inverse(sums.count);
    const float pivot = is_finite(mean) ? mean : sums.scaled_pivot;
    const float move = pivot - sums.scaled_pivot;
    const float offsets = sums.offsets - sums.count * move;
    if (move != 0) sums.squares -= move * (sums.offsets + offsets);
    sums.offsets = offsets;
    sums.scaled_pivot = pivot;
  }

  /// An exchange that halves the channels that a lane holds.
  [[nodiscard]] __device__ __forceinline__ float2 join(float2 lower, float2 upper,
                                                       int lanes) const {
    const bool is_upper = (lane_ & lanes) != 0;
    const float2 kept = is_upper ? upper : lower;
    const float2 given = is_upper ? lower : upper;
    return {kept.x + __shfl_xor_sync(~0U, given.x, lanes),
            kept.y + __shfl_xor_sync(~0U, given.y, lanes)};
  }

  /// And their squares, for this lane's own channels.
  __device__ __forceinline__ void sum_offsets(const Piece<Units, Voxels>& piece,
                                              const Values& values, float2 (&own)[pairs]) const {
    Quad<float> scales[Units];
    Quad<float> pivots[Units];
#pragma unroll
    for (int unit = 0; unit < Units; ++unit) {
      scales[unit] = read_now(quad_at(records_[unit].scale + lane_ % 4 * 4));
      pivots[unit] = read_now(quad_at(records_[unit].scaled_pivot + lane_ % 4 * 4));
    }
    float2 sums[4 * Units];
#pragma unroll
    for (int row = 0; row < 4 * Units; ++row) {
      OffsetSums<float> of_row{scales[row / 4].lane[row % 4], pivots[row / 4].lane[row % 4]};
      const float first = values[row][0] * of_row.scale - of_row.scaled_pivot;
      of_row.offsets = piece.has(row / 4 * 4, 0) ? first : 0;
      of_row.squares = of_row.offsets * of_row.offsets;
#pragma unroll
      for (int voxel = 1; voxel < Voxels; ++voxel)
        add_if(piece.has(row / 4 * 4, voxel) ? 1 : 0, 1, values[row][voxel], of_row);
      sums[row] = {of_row.offsets, of_row.squares};
    }
    // Round by round, so that the exchanges wait together.
#pragma unroll
    for (int i = 0; i < 2 * Units; ++i) {
      const int row = i / 2 * 4 + i % 2;
      sums[row] = join(sums[row], sums[row + 2], 16);
    }
#pragma unroll
    for (int row = 0; row < 4 * Units; row += 4) sums[row] = join(sums[row], sums[row + 1], 8);
#pragma unroll
    for (int pair = 0; pair < pairs; ++pair)
      own[pair] = join(sums[8 * pair], sums[4 * lesser(2 * pair + 1, Units - 1)], 4);
  }

  UnitMoments* records_;
  int lane_;
  int channel_;
};

}  // namespace voxfuse::detail::cuda::pipelined
