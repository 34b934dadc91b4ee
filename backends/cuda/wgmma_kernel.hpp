// One team, a warpgroup, computes 64 rows for one run of a strip (see strips.hpp): 64 output
// channels of one plane, or fewer of two or four. It goes on through the planes of a pool window.
// A stage is one input plane and 16 input channels. Its tile, in 16-byte chunks:
//
//               position ->
//   hi, channels 0-7    [ c c c c c c c c c c | halo ]      wgmma's B operand for a tap is this
//   hi, channels 8-15   [ c c c c c c c c c c | halo ]      tile from a shifted start. Weights are
//   lo, channels 0-7    [ c c c c c c c c c c | halo ]      the A operand, read from memory
//   lo, channels 8-15   [ c c c c c c c c c c | halo ]      straight into registers.
//
// A tile that cannot be split holds floats as [channel][position]. The slice reuses the space.
#pragma once

#include <cstdint>

#include "cuda/wgmma_staging.hpp"
#include "kernel/finish.hpp"

namespace voxfuse::detail::cuda {

struct WgmmaArguments {
  static constexpr int step_fragments = 2 * gpu_team_size;
  static constexpr int step_floats = WgmmaTiling::stage_channels * WgmmaTiling::rows;

  WgmmaTiling tiling;
  const Fragment* fragments;
  const float* floats;
  const float* inverse_scales;
  const ExponentRange* input_exponents;
  Loader input;
  Program program;
};

template <bool Rounds>
struct WgmmaKernel : WgmmaArguments {
  static constexpr int stage_channels = WgmmaTiling::stage_channels;
  static constexpr int max_group_taps = WgmmaTiling::max_group_taps;
  static constexpr int tiles = WgmmaTiling::columns / 8;
  /// Two channels, 8 apart, of two in each eight columns.
  using Totals = float[2][2 * tiles];
  using GroupWeights = Fragment[max_group_taps];

  template <class Team>
  __device__ __forceinline__ void operator()(const Team& team) const {
    const Strips& strips = tiling.strips;
    int sample = team.league_rank();
    const int block = tiling.blocks.peel(sample);
    const int run = strips.runs.peel(sample);
    const int strip = strips.strips.peel(sample);
    const int first_plane = tiling.stacks.peel(sample) * tiling.stack;
    auto* const scratch = team_scratch<char>(team, tiling.scratch_bytes);
    auto* const values = reinterpret_cast<float*>(scratch + WgmmaTiling::header_bytes);
    const int first_channel = block * tiling.block_channels;
    const int end = min(first_plane + tiling.stack, strips.output.d);
#pragma unroll 1
    for (int plane = first_plane; plane < end; ++plane) {
      const int plane_in_rows = (plane - first_plane) & (tiling.planes - 1);
      constexpr int pitch = slice_pitch(WgmmaTiling::columns);
      const Slice<float> slice{
          .values = values + plane_in_rows * tiling.block_channels * pitch,
          .pitch = pitch,
          .sample = sample,
          .first_channel = first_channel,
          .channels = min(tiling.block_channels, tiling.out_channels - first_channel),
          .channel_block = block,
          .voxel_block = plane * strips.runs_in_plane() + strip * strips.runs.divisor() + run,
          .run = strips.run(plane, strip, run)};
      if (plane_in_rows == 0) convolve(team, slice, reinterpret_cast<Magnitudes*>(scratch));
      finish<M>(team, program, slice);
    }
  }

  /// Fills this slice and those of the planes that share its rows.
  template <class Team>
  __device__ __forceinline__ void convolve(const Team& team, const Slice<float>& slice,
                                           Magnitudes* by_warp) const {
    const Strips& strips = tiling.strips;
    const int thread = team.team_rank();
    const int row = thread / warp_size * 16 + channel_of_row(thread % warp_size / 4);
    const int column = thread % 4 * 2;
    float* const tile = slice.values;
    const ExponentRange allowed = *input_exponents;
    const int channel = slice.first_channel + (row & (tiling.block_channels - 1));
    const float row_scales[2] = {inverse_scales[channel], inverse_scales[channel + 8]};
    // Where each thread's positions lie in a plane is the same in all stages.
    auto* const offsets = reinterpret_cast<std::int64_t*>(by_warp + team_warps) + thread;
#pragma unroll 1
    for (int first = 0; first + thread < tiling.positions; first += gpu_team_size) {
      offsets[first] = strips.offset_in_plane(input, slice.run, first + thread);
    }

    Totals totals = {};
    for (int input_plane = 0; input_plane < tiling.input_planes; ++input_plane) {
      const int plane = input.source_plane(slice.run.origin.d + strips.first_tap.d +
                                           input_plane * strips.dilation.d);
      if (plane == in_zero_padding) continue;
      for (int stage = 0; stage < tiling.channel_stages; ++stage) {
        const std::int64_t step = stride_times(
            (slice.channel_block * tiling.input_planes + input_plane) * tiling.channel_stages +
                stage,
            tiling.plane_taps);
        const Fragment* weights = fragments + (step * step_fragments + thread);
        const int first_channel = stage * stage_channels;
        StagedValues staged(tiling.positions, thread);
        const Magnitudes magnitudes =
            staged.load(input.tensor.at<const float>(slice.sample, first_channel, {plane, 0, 0}),
                        offsets, input.tensor.c, tiling.in_channels - first_channel);
        // Its barrier also tells that every warp is done with the last tile or slice.
        const TileScale scale = team_scale(team, magnitudes, by_warp, allowed);
        if (scale.splits()) {
          GroupWeights lo = {};
          GroupWeights hi = {};
          if constexpr (!Rounds) load_group(lo, weights + gpu_team_size, tiling.taps_in(0));
          load_group(hi, weights, tiling.taps_in(0));
          staged.write_split<!Rounds>(tile, scale.factor);
          M::barrier(team);
          multiply_split(totals, tile, weights, hi, lo,
                         {row_scales[0] * scale.inverse, row_scales[1] * scale.inverse});
        } else {
          staged.write_whole(tile);
          M::barrier(team);
          // The zero weights of another plane's rows would spread NaN.
          const int kernel_plane = input_plane - row * tiling.planes / WgmmaTiling::rows;
          if (kernel_plane < 0 || kernel_plane >= strips.kernel.d) continue;
          multiply_whole(totals, tile + column, floats + (step * step_floats + row));
        }
      }
    }
    run_in_registers<M, 8>(program, slice.sample, channel, totals);
    M::barrier(team);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      auto* const pairs = reinterpret_cast<float2*>(slice.at(row + 8 * half, column));
#pragma unroll
      for (int i = 0; i < tiles; ++i) pairs[4 * i] = {totals[half][2 * i], totals[half][2 * i + 1]};
    }
  }

  /// Calls `body(tap, follows a branch, precedes a branch)` for the taps of a group. Long groups,
  /// which most are, skip most branches.
  template <class Body>
  __device__ __forceinline__ static void for_each_tap(int taps, const Body& body) {
    constexpr int long_group = max_group_taps - 1;
    if (taps >= long_group) {
#pragma unroll
      for (int tap = 0; tap < long_group; ++tap) body(tap, tap == 0, tap == long_group - 1);
      if (taps > long_group) body(long_group, true, true);
    } else {
#pragma unroll
      for (int tap = 0; tap < long_group - 1; ++tap) {
        if (tap >= taps) break;
        body(tap, true, true);
      }
    }
  }

  __device__ __forceinline__ static void load_group(GroupWeights& group, const Fragment* first,
                                                    int taps) {
    for_each_tap(taps, [&](int tap, bool, bool) {
      group[tap] = load_fragment(first + tap * step_fragments);
    });
  }

  /// A zero that is known only once `group` has arrived. The assembler counts all loads of weights
  /// together, so without it the products of one group would wait for the loads of the next.
  [[nodiscard]] __device__ __forceinline__ std::uint32_t zero_after(
      const GroupWeights& group) const {
    std::uint32_t zero = static_cast<std::uint32_t>(tiling.positions) >> 31U;
#pragma unroll
    for (const Fragment& fragment : group) zero &= fragment.pairs[0];
    return zero;
  }

  __device__ __forceinline__ static void add_scaled(Totals& totals, const WarpgroupSums& sums,
                                                    float upper, float lower) {
#pragma unroll
    for (int tile = 0; tile < tiles; ++tile) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        totals[i / 2][2 * tile + i % 2] += sums[tile][i] * (i < 2 ? upper : lower);
      }
    }
  }

  /// `hi` and `lo` come with the first group's weights. Each is loaded anew as soon as it is free.
  __device__ __forceinline__ void multiply_split(Totals& totals, const float* tile,
                                                 const Fragment* weights, GroupWeights& hi,
                                                 GroupWeights& lo,
                                                 const float (&factors)[2]) const {
    const std::uint32_t tile_hi = matrix_descriptor(tile, tiling.positions);
    const std::uint32_t tile_lo = tile_hi + 2 * tiling.positions;
#pragma unroll 1
    for (int index = 0, first = 0; index < tiling.groups; first += tiling.taps_in(index++)) {
      const int taps = tiling.taps_in(index);
      __builtin_assume(taps > 0);
      WarpgroupSums sums;
      const auto multiply = [&](const GroupWeights& group, std::uint32_t start, bool continues) {
        for_each_tap(taps, [&](int tap, bool follows_branch, bool precedes_branch) {
          if (follows_branch) begin_products();
          wgmma(sums, group[tap], start + tiling.shifts[first + tap], continues || tap > 0);
          if (precedes_branch) commit_products();
        });
      };
      weights += taps * step_fragments;
      if constexpr (!Rounds) {
        multiply(lo, tile_hi, false);
        multiply(hi, tile_lo, true);
        wait_for_products(sums);
        if (index + 1 < tiling.groups)
          load_group(lo, weights + gpu_team_size, tiling.taps_in(index + 1));
        add_scaled(totals, sums, factors[0] * lo_factor, factors[1] * lo_factor);

        pin(sums);
      }
      multiply(hi, tile_hi, false);
      wait_for_products(sums);
      if (index + 1 < tiling.groups)
        load_group(hi, weights + (Rounds ? 0 : zero_after(lo)), tiling.taps_in(index + 1));
      add_scaled(totals, sums, factors[0], factors[1]);
    }
  }

  /// In float32, for a tile that cannot be split.
  __device__ __forceinline__ void multiply_whole(Totals& totals, const float* tile,
                                                 const float* weights) const {
    for (int tap = 0; tap < tiling.plane_taps; ++tap, weights += step_floats) {
      const float* values = tile + tiling.shifts[tap];
      WarpgroupSums sums = {};
#pragma unroll 1
      for (int channel = 0; channel < stage_channels; ++channel) {
        const float* row = weights + channel * WgmmaTiling::rows;
        const float by[2] = {row[0], row[8]};
#pragma unroll
        for (int i = 0; i < 4 * tiles; ++i) {
          sums[i / 4][i % 4] += by[i / 2 % 2] * values[i / 4 * 8 + i % 2];
        }
        values += tiling.positions;
      }
      add_scaled(totals, sums, 1, 1);
    }
  }
};

}  // namespace voxfuse::detail::cuda
