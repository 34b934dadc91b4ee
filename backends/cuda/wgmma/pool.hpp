// Pools all slices of a block at once, for a pass that does nothing else with them. A window goes
// to memory once for the block, where `pool_slice` would send it there for each slice.
#pragma once

#include "cuda/wgmma/arguments.hpp"
#include "kernel/summary.hpp"

namespace voxfuse::detail::cuda {

/// The windows must lie whole in the planes, and hold all places along h and w.
template <int Pitch, int Pair, class Fold>
class BlockPool {
 public:
  __device__ __forceinline__ BlockPool(const WgmmaArguments& arguments, const TeamWork& work)
      : tiling_(arguments.tiling), pooling_(arguments.program.pooling), work_(work) {}

  /// `values_of(warp)` is where the slice that begins with that warp's rows lies.
  template <class ValuesOf>
  __device__ __forceinline__ void run(const WarpRows* rows, const ValuesOf& values_of) const {
    const int slice_warps = tiling_.rows.slice_rows / warp_rows;
    const int part_warps = tiling_.rows.block_parts * slice_warps;
    const int items =
        part_warps * (warp_rows / Pair / item_channels) * pooling_.window_count.divisor();
#pragma unroll 1
    for (int item = work_.thread; item < items; item += gpu_team_size) {
      int channel = item;
      const Index3 window = pooling_.windows.cell(pooling_.window_count.peel(channel));
      channel *= item_channels;
      const int first_warp = channel / (warp_rows / Pair) & -slice_warps;
      pool(rows, values_of, window, first_warp, channel - first_warp * (warp_rows / Pair));
    }
  }

 private:
  static constexpr int item_channels = 8;
  using Values = float[item_channels];

  /// Goes through the block's slices of these channels. They come plane by plane.
  template <class ValuesOf>
  __device__ __forceinline__ void pool(const WarpRows* rows, const ValuesOf& values_of,
                                       Index3 window, int first_warp, int channel) const {
    const Strips& strips = tiling_.strips;
    const WorkPlace& place = work_.place();
    const Index3 origin = place.start.origin;
    const int first_channel = rows[0].first_channel + first_warp * (warp_rows / Pair);
    Index3 output{-1, pooling_.h.size(origin.h * strips.step.h).quotient + window.h,
                  pooling_.w.size(origin.w * strips.step.w).quotient + window.w};
    if (output.h >= pooling_.h.outputs || output.w >= pooling_.w.outputs ||
        first_channel + channel >= tiling_.out_channels) {
      return;
    }
    const int column = channel * Pitch +
                       window.h * pooling_.h.cells * Pair * strips.grid.pitch.divisor() +
                       window.w * pooling_.w.cells;
    Values totals;
    bool opens = false;
#pragma unroll 1
    for (int warp = 0;; warp += tiling_.rows.slice_rows / warp_rows) {
      const WarpRows slice = warp < team_warps ? read_whole(rows[warp]) : WarpRows{};
      const int voxel_plane = origin.d * strips.step.d + slice.d;
      const Division plane = pooling_.d.size(voxel_plane);
      const bool exists = slice.place_number >= 0 && voxel_plane < strips.output.d &&
                          plane.quotient < pooling_.d.outputs;
      if (exists && slice.first_channel != first_channel) continue;
      if (!exists || plane.quotient != output.d) {
        if (output.d >= 0) write(totals, first_channel + channel, output, opens);
        if (!exists) return;
        output.d = plane.quotient;
        opens = (plane.remainder | slice.h | slice.w) == 0;
        for (float& total : totals) total = Fold::template start<float>();
      }
      join_cells(totals, values_of(warp) + column);
    }
  }

  __device__ __forceinline__ void join_cells(Values& totals, const float* values) const {
    const float scale = pooling_.scale.as<float>();
#pragma unroll 1
    for (int h = 0; h < pooling_.h.cells;
         ++h, values += Pair * tiling_.strips.grid.pitch.divisor()) {
      // Scaling each value keeps a mean in range where the sum is not.
      const auto join = [&](int w) {
#pragma unroll
        for (int row = 0; row < item_channels; ++row) {
          const float x = values[row * Pitch + w];
          totals[row] = Fold::join(totals[row], Fold::sums ? x * scale : x);
        }
      };
      if (pooling_.w.cells == 2) {
        join(0);
        join(1);
        continue;
      }
#pragma unroll 1
      for (int w = 0; w < pooling_.w.cells; ++w) join(w);
    }
  }

  __device__ __forceinline__ void write(Values& totals, int channel, Index3 output,
                                        bool opens) const {
    const WorkPlace& place = work_.place();
    float* const target = pooling_.target.at<float>(
        place.sample, place.group * tiling_.out_channels + channel, output);
    const int channels = tiling_.out_channels - channel;
    if (!opens) {
      Values earlier = {};
      visit_channels<M, item_channels>(target, pooling_.target.c, channels,
                                       [&](int row, float x) { earlier[row] = x; });
#pragma unroll
      for (int row = 0; row < item_channels; ++row)
        totals[row] = Fold::join(earlier[row], totals[row]);
    }
    visit_channels<M, item_channels>(target, pooling_.target.c, channels,
                                     [&](int row, float& x) { x = totals[row]; });
  }

  const WgmmaTiling& tiling_;
  const Pooling& pooling_;
  const TeamWork& work_;
};

}  // namespace voxfuse::detail::cuda
