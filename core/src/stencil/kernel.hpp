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

#include "kernel/finish.hpp"
#include "kernel/loader.hpp"
#include "stencil/tiling.hpp"

namespace voxfuse::detail::stencil {

struct Arguments {
  Tiling tiling;
  const float* weights;
  Loader input;
  Program program;
};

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
    const int first_channel = block * Tiling::block_channels;
    auto* const values = team_scratch<float>(team, tiling.scratch_bytes);
    float* const tile = values + Tiling::block_channels * tiling.slice_pitch;
    VOXFUSE_KEEP_LOOP
    for (const int end = boxes.stack_end(box); box.d < end; ++box.d) {
      const Slice<float> slice{
          .values = values,
          .pitch = tiling.slice_pitch,
          .sample = sample,
          .first_channel = first_channel,
          .channels = lesser(Tiling::block_channels, tiling.channels - first_channel),
          .channel_block = block,
          .voxel_block = boxes.voxel_block(box, 0),
          .run = boxes.run(box, {})};
      VOXFUSE_KEEP_LOOP
      for (int stage = 0; stage < tiling.stages; ++stage) {
        if (stage > 0) M::barrier(team);
        load(team, slice, tile, stage);
        M::barrier(team);
        for_each_item<M>(team, slice.channels * tiling.patch_count.divisor(), [&](int item) {
          const Index3 place = tiling.patches.cell(tiling.patch_count.peel(item));
          add_patch(slice, tile, stage, item, place.h * patch, place.w * patch);
        });
      }
      finish<M>(team, program, slice);
    }
  }

  template <class Team>
  KOKKOS_FORCEINLINE_FUNCTION void load(const Team& team, const Slice<float>& slice, float* tile,
                                        int stage) const {
    constexpr int rows = Tiling::block_channels;
    const Division tap = tiling.in_channels(stage);
    const Index3 origin = slice.run.origin;
    const int plane =
        origin.d * tiling.plane_step + tiling.first_tap.d + tap.quotient * tiling.dilation;
    for_each_item<M>(team, tiling.positions, [&](int position) {
      const Division place = tiling.tile_pitch(position);
      const std::int64_t offset =
          input.offset({plane, origin.h + tiling.first_tap.h + place.quotient,
                        origin.w + tiling.first_tap.w + place.remainder});
      float loaded[rows] = {};
      if (offset >= 0 && tiling.out_channels.divisor() == 1) {
        const int step = tiling.in_channels.divisor();
        const float* first =
            input.tensor.at<const float>(slice.sample, slice.first_channel * step + tap.remainder);
        visit_channels<M, rows>(first + offset, input.tensor.c * step, slice.channels,
                                [&](int row, float x) { loaded[row] = x; });
      } else if (offset >= 0) {
        VOXFUSE_UNROLL
        for (int row = 0; row < rows; ++row) {
          const int group =
              tiling.out_channels(slice.first_channel + lesser(row, slice.channels - 1)).quotient;
          loaded[row] = input.tensor.at<const float>(
              slice.sample, group * tiling.in_channels.divisor() + tap.remainder)[offset];
        }
      }
      VOXFUSE_UNROLL
      for (int row = 0; row < rows; ++row) tile[row * tiling.positions + position] = loaded[row];
    });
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
