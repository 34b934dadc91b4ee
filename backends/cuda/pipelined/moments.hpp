// The moments of a piece's channels over a warp's voxels, as they go by. They are sums of offsets
// from the mean so far, so that a large mean cancels nothing. They stay in team scratch.
#pragma once

#include <cstdint>

#include "cuda/epilogue/warp_sums.hpp"
#include "cuda/pipelined/arguments.hpp"

namespace voxfuse::detail::cuda::pipelined {

template <int Units>
class RunningMoments {
 public:
  /// A lane looks after one channel. With one unit, two lanes do the same.
  __device__ __forceinline__ RunningMoments(UnitMoments* records, int lane)
      : records_(records), lane_(lane), unit_(unit_of(lane)), channel_(lane % 4 * 4 + lane / 8) {}

  __device__ __forceinline__ static int unit_of(int lane) { return lane / 4 % Units; }

  __device__ __forceinline__ void reset(bool needs_tiny_variance) const {
    write({needs_tiny_variance ? Range::rescale : 1});
  }

  /// Bit i of `voxels` tells whether a thread's i-th voxel exists. The warp has `count` of this
  /// lane's own unit.
  template <int Voxels>
  __device__ __forceinline__ void take(const float (&values)[Units][4][Voxels],
                                       const std::uint32_t (&voxels)[Units], int count,
                                       int earlier_steps) const {
    // The first values are scanned once more, for their mean.
    bool has_pivot = earlier_steps > 0;
    bool stands;
#pragma unroll 1
    do {
      const OffsetSums<float> before = read(count * (earlier_steps + 1));
      const float2 more = offset_sums(values, voxels);
      OffsetSums<float> sums = before;
      sums.offsets += more.x;
      sums.squares += more.y;
      const bool overflows = !(sums.squares < Range::huge) && sums.scale >= 1;
      const bool any_overflows = __any_sync(~0U, overflows);
      recentre(sums);
      stands = has_pivot && !any_overflows;
      if (__builtin_expect(!stands, 0)) {
        const float by = overflows ? 1 / Range::rescale : 1;
        sums = {before.scale * by, any_overflows ? before.scaled_pivot * by : sums.scaled_pivot, 0,
                before.offsets * by, before.squares * by * by};
        has_pivot = has_pivot || !any_overflows;
      }
      write(sums);
    } while (!stands);
  }

  /// `first` is the partial of the first channel of this lane's own unit.
  __device__ __forceinline__ void finish(int count, int channels, Partial<float>* first,
                                         std::int64_t stride) const {
    const Partial<float> moments = count > 0 ? read(count).template moments<M>() : Partial<float>{};
    store_packet_if(channel_ < channels, first + channel_ * stride, moments);
  }

 private:
  using Range = SquareRange<float>;

  [[nodiscard]] __device__ __forceinline__ OffsetSums<float> read(int count) const {
    const UnitMoments& record = records_[unit_];
    return {record.scale[channel_], record.scaled_pivot[channel_], static_cast<float>(count),
            record.offsets[channel_], record.squares[channel_]};
  }

  __device__ __forceinline__ void write(const OffsetSums<float>& sums) const {
    UnitMoments& record = records_[unit_];
    __syncwarp();
    record.scale[channel_] = sums.scale;
    record.scaled_pivot[channel_] = sums.scaled_pivot;
    record.offsets[channel_] = sums.offsets;
    record.squares[channel_] = sums.squares;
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

  /// Of the offsets and of their squares, for this lane's own channel.
  template <int Voxels>
  [[nodiscard]] __device__ __forceinline__ float2
  offset_sums(const float (&values)[Units][4][Voxels], const std::uint32_t (&voxels)[Units]) const {
    float2 of_units[Units];
#pragma unroll
    for (int unit = 0; unit < Units; ++unit) {
      const Quad<float> scales = quad_at(records_[unit].scale + lane_ % 4 * 4);
      const Quad<float> pivots = quad_at(records_[unit].scaled_pivot + lane_ % 4 * 4);
      float2 sums[4];
#pragma unroll
      for (int channel = 0; channel < 4; ++channel) {
        OffsetSums<float> own{scales.lane[channel], pivots.lane[channel]};
        const float first = values[unit][channel][0] * own.scale - own.scaled_pivot;
        own.offsets = (voxels[unit] & 1U) != 0 ? first : 0;
        own.squares = own.offsets * own.offsets;
#pragma unroll
        for (int voxel = 1; voxel < Voxels; ++voxel)
          add_if(voxels[unit], 1U << voxel, values[unit][channel][voxel], own);
        sums[channel] = {own.offsets, own.squares};
      }
      of_units[unit] = join(join(sums[0], sums[2], 16), join(sums[1], sums[3], 16), 8);
    }
    return join(of_units[0], of_units[Units - 1], 4);
  }

  UnitMoments* records_;
  int lane_;
  int unit_;
  int channel_;
};

}  // namespace voxfuse::detail::cuda::pipelined
