// Ends a pass of the wgmma engine through slices in scratch, which any program can take.
#pragma once

#include "cuda/wgmma/pool.hpp"
#include "cuda/wgmma/staging.hpp"
#include "kernel/finish.hpp"

namespace voxfuse::detail::cuda {

template <int Shape, int Pair>
class SlicedEpilogue {
 public:
  static constexpr WgmmaShape shape = wgmma_shapes[Shape];
  using Sums = WarpgroupSums<shape.columns>;

  __device__ __forceinline__ SlicedEpilogue(const WgmmaArguments& arguments, const TeamWork& work)
      : arguments_(arguments),
        program_(arguments.program),
        tiling_(arguments.tiling),
        work_(work) {}

  /// Call with the whole team. `rows` has an entry for each warp.
  template <class Team>
  __device__ __forceinline__ void finish(const Team& team, const Sums& sums, const WarpRows* rows,
                                         int sample) const {
    const Strips& strips = tiling_.strips;
    const auto write_round = [&](int first_warp) {
      M::barrier(team);
      if ((uniform(work_.warp()) & ~(round_warps - 1)) == first_warp) write(sums);
    };
    write_round(0);
    if (round_warps == team_warps && arguments_.pools_blocks) {
      M::barrier(team);
      return with_fold<M>(program_.pooling.reducer, [&](auto fold) {
        BlockPool<pitch, Pair, decltype(fold)>(arguments_, work_).run(rows, [&](int warp) {
          return values_of(warp);
        });
      });
    }
#pragma unroll 1
    for (int warp = 0; warp < team_warps; warp += tiling_.rows.slice_rows / warp_rows) {
      const WarpRows slice = read_whole(rows[warp]);
      if (uniform(slice.place_number) < 0) break;
      if (round_warps < team_warps && warp == round_warps) write_round(warp);
      const RunStart start = work_.place().start;
      detail::finish<M>(
          team, program_,
          Slice<float>{
              .values = values_of(warp),
              .pitch = pitch,
              .sample = sample,
              .first_channel = work_.place().group * tiling_.out_channels + slice.first_channel,
              .channels =
                  min(tiling_.out_channels - slice.first_channel, tiling_.rows.slice_rows / Pair),
              .channel_block = work_.place().group * tiling_.channel_parts + slice.part,
              .voxel_block = slice.place_number * strips.runs_in_sample() + start.number,
              .run = strips.voxels(start, {slice.d, slice.h, slice.w})});
    }
  }

 private:
  static constexpr int round_warps = shape.round_rows() / warp_rows;
  static constexpr int pitch = shape.slice_pitch(Pair);

  /// Where a warp's channels lie. Later slices lie lower, as the steps on a slice of 8 channels
  /// spoil the 8 above it.
  [[nodiscard]] __device__ __forceinline__ float* values_of(int warp) const {
    const int slice_warps = tiling_.rows.slice_rows / warp_rows;
    const int row = ((warp & (round_warps - 1)) ^ (round_warps - slice_warps)) * (warp_rows / Pair);
    return work_.at<float>(tiling_.slice_start) + row * pitch;
  }

  __device__ __forceinline__ void write(const Sums& sums) const {
    float* const row = values_of(work_.warp()) + channel_of_quad(work_.lane() / 4) * pitch +
                       (work_.thread & 3) * 2 * Pair;
#pragma unroll
    for (int i = 0; i < shape.columns / 4; i += 2) {
      if constexpr (Pair == 1) {
        *reinterpret_cast<float2*>(row + 4 * i) = {sums[0][i], sums[0][i + 1]};
        *reinterpret_cast<float2*>(row + 4 * i + 8 * pitch) = {sums[1][i], sums[1][i + 1]};
      } else {
        *reinterpret_cast<float4*>(row + 8 * i) = {sums[0][i], sums[1][i], sums[0][i + 1],
                                                   sums[1][i + 1]};
      }
    }
  }

  const WgmmaArguments& arguments_;
  const Program& program_;
  const WgmmaTiling& tiling_;
  const TeamWork& work_;
};

}  // namespace voxfuse::detail::cuda
