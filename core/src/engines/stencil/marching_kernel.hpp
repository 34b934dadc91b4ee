// For depthwise layers with a cubic kernel. A team marches through a stack of boxes, and stages
// each input plane once. Its scratch:
//
//   slice    [channel][row][column]                 the plane that is complete
//   tile     [channel][row][column + halo]          one input plane
//   weights  [channel][tap row][tap plane][tap]
//
// A thread holds a patch of 4 x 4 voxels in each of the `Size` planes that the input plane reaches.
#pragma once

#include "engines/stencil/staging.hpp"
#include "kernel/finish.hpp"

namespace voxfuse::detail::stencil {

template <class M, int Size>
struct MarchingKernel : Arguments {
  static constexpr int patch = Tiling::patch;
  static constexpr int row_weights = round_up(Size * Size, 4);
  static constexpr int window = round_up(patch + Size - 1, 4);
  static constexpr int thread_patches = Tiling::marching_patches / M::team_size;
  /// From the plane that the next input completes to the one that it begins.
  using Sums = float[Size][1][patch * patch];

  template <class Team>
  KOKKOS_FORCEINLINE_FUNCTION void operator()(const Team& team) const {
    const Boxes& boxes = tiling.boxes;
    int sample = team.league_rank();
    Index3 box = boxes.peel(sample);
    const int block = tiling.blocks.peel(sample);
    auto* const values = team_scratch<float>(team, tiling.scratch_bytes);
    float* const tile = values + Tiling::block_channels * tiling.slice_pitch;
    float* const factors = tile + Tiling::block_channels * tiling.positions;
    const Slice<float> first = slice_at(values, sample, block, box);
    const float* const own_weights =
        weights + stride_times(first.first_channel, Size * row_weights);
    for_each_item<M>(team, first.channels * Size * row_weights / 4, [&](int quad) {
      quad_at(factors + 4 * quad) = quad_at(own_weights + 4 * quad);
    });

    Sums sums[thread_patches] = {};
    const int end = boxes.stack_end(box);
    VOXFUSE_KEEP_LOOP
    for (int plane = box.d - (Size - 1); plane < end; ++plane) {
      load_plane<M>(team, *this, first, tile, plane + Size - 1 + tiling.first_tap.d, 0);
      M::barrier(team);
      for (int turn = 0; turn < thread_patches; ++turn) {
        int channel = turn * M::team_size + team.team_rank();
        const Index3 place = tiling.patches.cell(tiling.patch_count.peel(channel));
        if (channel >= first.channels) break;
        add_plane(sums[turn],
                  tile + (channel * tiling.positions +
                          patch * (place.h * tiling.tile_pitch.divisor() + place.w)),
                  factors + channel * Size * row_weights);
        hand_over(sums[turn], first, channel,
                  first.run.column({0, patch * place.h, patch * place.w}));
      }
      if (plane < box.d) {
        M::barrier(team);
      } else {
        finish<M>(team, program,
                  M::reread(*this).slice_at(values, sample, block, {plane, box.h, box.w}));
      }
    }
  }

  KOKKOS_FORCEINLINE_FUNCTION void add_plane(Sums& sums, const float* inputs,
                                             const float* factors) const {
    float rows[patch + Size - 1][window];
    VOXFUSE_UNROLL
    for (int row = 0; row < patch - 1; ++row)
      read_quads(rows[row], inputs + row * tiling.tile_pitch.divisor());
    VOXFUSE_UNROLL
    for (int tap_row = 0; tap_row < Size; ++tap_row) {
      read_quads(rows[tap_row + patch - 1],
                 inputs + (tap_row + patch - 1) * tiling.tile_pitch.divisor());
      float by[row_weights];
      read_quads(by, factors + tap_row * row_weights);
      VOXFUSE_UNROLL
      for (int tap = 0; tap < Size * Size; ++tap) {
        VOXFUSE_UNROLL
        for (int i = 0; i < patch * patch; ++i) {
          sums[Size - 1 - tap / Size][0][i] +=
              by[tap] * rows[tap_row + i / patch][tap % Size + i % patch];
        }
      }
      // Finished here, or the values of later rows would fill the registers.
      VOXFUSE_UNROLL
      for (auto& plane : sums) update_each(plane, [](float x, int) { return M::afresh(x); });
    }
  }

  /// Writes the complete plane to the slice, and moves the others up.
  KOKKOS_FORCEINLINE_FUNCTION void hand_over(Sums& sums, const Slice<float>& slice, int channel,
                                             int column) const {
    run_in_registers<M, 1>(program, slice.sample, slice.first_channel + channel, sums[0]);
    VOXFUSE_UNROLL
    for (int row = 0; row < patch; ++row) {
      const float* four = sums[0][0] + row * patch;
      quad_at(slice.at(channel, column + row * tiling.boxes.box.w)) = {
          {four[0], four[1], four[2], four[3]}};
    }
    VOXFUSE_UNROLL
    for (int plane = 0; plane < Size; ++plane) {
      VOXFUSE_UNROLL
      for (int i = 0; i < patch * patch; ++i)
        sums[plane][0][i] = plane + 1 < Size ? sums[(plane + 1) % Size][0][i] : 0;
    }
  }
};

}  // namespace voxfuse::detail::stencil
