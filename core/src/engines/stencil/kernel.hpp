// For layers with few channels in a group, where a matrix product has nothing to reuse. One team
// computes a block of output channels for a stack of boxes, each one plane deep. A stage holds, for
// every output channel, the halo of one input plane of one of its input channels. Its scratch:
//
//   slice  [out channel][row][column]         the sums so far
//   tile   [out channel][row][column + halo]  one stage
//
// A thread slides the kernel's plane over a patch of 4 x 4 voxels, with all of it in registers.
#pragma once

#include <cstdint>

#include "engines/stencil/staging.hpp"
#include "kernel/finish.hpp"

namespace voxfuse::detail::stencil {

/// `Size` is the kernel's extent along h and w.
template <class M, int Size>
struct Kernel : Arguments {
  static constexpr int patch = Tiling::patch;
  static constexpr int plane_weights = round_up(Size * Size, 4);
  static constexpr int window = round_up(patch + Size - 1, 4);
  using Sums = float[1][patch * patch];

  template <class Team>
  KOKKOS_FORCEINLINE_FUNCTION void operator()(const Team& team) const {
    const Boxes& boxes = tiling.boxes;
    int sample = team.league_rank();
    Index3 box = boxes.peel(sample);
    const int block = tiling.blocks.peel(sample);

    auto* const values = team_scratch<float>(team, tiling.scratch_bytes);
    float* const tile = values + Tiling::block_channels * tiling.slice_pitch;
    VOXFUSE_KEEP_LOOP
    for (const int end = boxes.stack_end(box); box.d < end; ++box.d) {
      const Slice<float> slice = M::reread(*this).slice_at(values, sample, block, box);
      VOXFUSE_KEEP_LOOP
      for (int stage = 0; stage < tiling.stages; ++stage) {
        if (stage > 0) M::barrier(team);
        const Division tap = tiling.in_channels(stage);
        load_plane<M>(
            team, *this, slice, tile,
            box.d * tiling.plane_step + tiling.first_tap.d + tap.quotient * tiling.dilation,
            tap.remainder);
        M::barrier(team);
        for_each_item<M>(team, slice.channels * tiling.patch_count.divisor(), [&](int item) {
          const Index3 place = tiling.patches.cell(tiling.patch_count.peel(item));
          add_patch(slice, tile, stage, item, place.h * patch, place.w * patch);
        });
      }
      finish<M>(team, program, slice);
    }
  }

  KOKKOS_FORCEINLINE_FUNCTION void add_patch(const Slice<float>& slice, const float* tile,
                                             int stage, int channel, int top, int left) const {
    float factors[plane_weights];
    read_quads(factors,
               weights + (stride_times(slice.first_channel + channel, tiling.stages) + stage) *
                             plane_weights);
    const int tile_pitch = tiling.tile_pitch.divisor();
    const float* inputs = tile + (channel * tiling.positions + top * tile_pitch + left);
    Sums sums = {};
    VOXFUSE_UNROLL
    for (int input_row = 0; input_row < patch + Size - 1; ++input_row) {
      float values[window];
      read_quads(values, inputs + input_row * tile_pitch);
      VOXFUSE_UNROLL
      for (int row = 0; row < patch; ++row) {
        const int tap_row = input_row - row;
        if (tap_row < 0 || tap_row >= Size) continue;
        VOXFUSE_UNROLL
        for (int tap = 0; tap < Size; ++tap) {
          VOXFUSE_UNROLL
          for (int i = 0; i < patch; ++i) {
            sums[0][row * patch + i] += factors[tap_row * Size + tap] * values[tap + i];
          }
        }
      }
    }
    add_to_slice(slice, stage, channel, slice.run.column({0, top, left}), sums);
  }

  KOKKOS_FORCEINLINE_FUNCTION void add_to_slice(const Slice<float>& slice, int stage, int channel,
                                                int column, Sums& sums) const {
    const auto row_at = [&](int row) {
      return slice.at(channel, column + row * tiling.boxes.box.w);
    };
    if (stage > 0) {
      VOXFUSE_UNROLL
      for (int row = 0; row < patch; ++row) {
        float earlier[patch];
        read_quads(earlier, row_at(row));
        VOXFUSE_UNROLL
        for (int i = 0; i < patch; ++i) sums[0][row * patch + i] += earlier[i];
      }
    }
    if (stage == tiling.stages - 1) {
      run_in_registers<M, 1>(program, slice.sample, slice.first_channel + channel, sums);
    }
    VOXFUSE_UNROLL
    for (int row = 0; row < patch; ++row) {
      const float* four = sums[0] + row * patch;
      quad_at(row_at(row)) = {{four[0], four[1], four[2], four[3]}};
    }
  }
};

}  // namespace voxfuse::detail::stencil
