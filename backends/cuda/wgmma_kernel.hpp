// One team, a warpgroup, computes 64 output channels for one run of a strip (see strips.hpp).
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

#include "cuda/accumulators.hpp"
#include "cuda/split_tile.hpp"
#include "cuda/wgmma_instructions.hpp"
#include "cuda/wgmma_tiling.hpp"
#include "kernel/finish.hpp"

namespace voxfuse::detail::cuda {

struct WgmmaKernel {
  static constexpr int stage_channels = WgmmaTiling::stage_channels;
  static constexpr int max_slots = WgmmaTiling::max_slots;
  static constexpr int max_group_taps = WgmmaTiling::max_group_taps;
  static constexpr int step_fragments = 2 * gpu_team_size;
  static constexpr int step_floats = stage_channels * WgmmaTiling::block_channels;
  using Totals = float[2][WgmmaTiling::columns / 4];
  using Staged = float[max_slots][stage_channels];
  using GroupWeights = Fragment[max_group_taps];

  WgmmaTiling tiling;
  const Fragment* fragments;
  const float* floats;
  const float* inverse_scales;
  const ExponentRange* input_exponents;
  Loader input;
  Program program;

  /// Walks the taps of a plane and gives each one's shift of the tile.
  struct TapWalk {
    int shift = 0;
    int column = 0;

    __device__ __forceinline__ int next(const Strips& strips) {
      const int current = shift;
      shift += strips.dilation.w;
      if (++column == strips.kernel.w) {
        shift += strips.dilation.h * strips.pitch.divisor() - column * strips.dilation.w;
        column = 0;
      }
      return current;
    }
  };

  template <class Team>
  __device__ void operator()(const Team& team) const {
    const Strips& strips = tiling.strips;
    int sample = team.league_rank();
    const int block = tiling.blocks.peel(sample);
    const int run = strips.runs.peel(sample);
    const int strip = strips.strips.peel(sample);
    const int plane = tiling.planes.peel(sample);
    auto* const scratch = team_scratch<char>(team, tiling.scratch_bytes);
    auto* const tile = reinterpret_cast<float*>(scratch + WgmmaTiling::header_bytes);
    const int first_channel = block * WgmmaTiling::block_channels;
    const Slice<float> slice{
        .values = tile,
        .pitch = slice_pitch(WgmmaTiling::columns),
        .sample = sample,
        .first_channel = first_channel,
        .channels = min(WgmmaTiling::block_channels, tiling.out_channels - first_channel),
        .channel_block = block,
        .voxel_block = plane * strips.runs_in_plane() + strip * strips.runs.divisor() + run,
        .run = strips.run(plane, strip, run)};
    const int thread = team.team_rank();
    const FragmentPlace place(thread % warp_size, thread / warp_size * 16, 0);

    Totals totals = {};
    for (int kernel_plane = 0; kernel_plane < strips.kernel.d; ++kernel_plane) {
      const int source_plane =
          input.source_plane(plane + strips.first_tap.d + kernel_plane * strips.dilation.d);
      if (source_plane == in_zero_padding) continue;
      for (int stage = 0; stage < tiling.channel_stages; ++stage) {
        const std::int64_t step =
            ((std::int64_t{block} * strips.kernel.d + kernel_plane) * tiling.channel_stages +
             stage) *
            tiling.plane_taps;
        Staged staged;
        const Magnitudes magnitudes =
            load(staged, slice, source_plane, stage * stage_channels, thread);
        // Its barrier also tells that every warp is done with the last tile.
        const TileScale scale =
            team_scale(team, magnitudes, reinterpret_cast<Magnitudes*>(scratch), *input_exponents);
        if (scale.splits) {
          const float* row_scales = inverse_scales + first_channel + place.row;
          const float factors[2] = {row_scales[0] * scale.inverse, row_scales[8] * scale.inverse};
          const Fragment* weights = fragments + step * step_fragments + thread;
          GroupWeights hi;
          GroupWeights lo;
          load_group(hi, weights, tiling.group_taps);
          load_group(lo, weights + gpu_team_size, tiling.group_taps);
          write_split(tile, staged, scale.factor, thread);
          team.team_barrier();
          multiply_split(totals, tile, weights, hi, lo, factors);
        } else {
          write_whole(tile, staged, thread);
          team.team_barrier();
          multiply_whole(totals, tile + place.column, floats + step * step_floats + place.row);
        }
      }
    }
    run_register_steps(program, slice, place, totals);
    team.team_barrier();
    write_slice(slice, place, totals);
    finish(team, program, slice);
  }

  __device__ __forceinline__ Magnitudes load(Staged& staged, const Slice<float>& slice, int plane,
                                             int first_channel, int thread) const {
    const float* source = input.tensor.at<const float>(slice.sample, first_channel, {plane, 0, 0});
    const int channels = tiling.in_channels - first_channel;
#pragma unroll
    for (int slot = 0; slot < max_slots; ++slot) {
      const int position = slot * gpu_team_size + thread;
#pragma unroll
      for (float& value : staged[slot]) value = 0;
      if (position >= tiling.positions) continue;
      const std::int64_t offset = tiling.strips.offset_in_plane(input, slice.run, position);
      if (offset < 0) continue;
      const float* value = source + offset;
#pragma unroll
      for (int channel = 0; channel < stage_channels; ++channel, value += input.tensor.c) {
        if (channel < channels) staged[slot][channel] = __ldg(value);
      }
    }
    Magnitudes magnitudes;
#pragma unroll
    for (int slot = 0; slot < max_slots; ++slot) {
      if (slot * gpu_team_size + thread >= tiling.positions) break;
#pragma unroll
      for (const float value : staged[slot]) magnitudes.include(value);
    }
    return magnitudes;
  }

  __device__ __forceinline__ void write_split(float* tile, const Staged& staged, float factor,
                                              int thread) const {
#pragma unroll
    for (int slot = 0; slot < max_slots; ++slot) {
      const int position = slot * gpu_team_size + thread;
      if (position >= tiling.positions) break;
      uint4* chunks = reinterpret_cast<uint4*>(tile) + position;
#pragma unroll
      for (int chunk = 0; chunk < 2; ++chunk) {
        SplitPair pairs[4];
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          pairs[i] =
              split(staged[slot][8 * chunk + 2 * i], staged[slot][8 * chunk + 2 * i + 1], factor);
        }
        chunks[chunk * tiling.positions] = {pairs[0].hi, pairs[1].hi, pairs[2].hi, pairs[3].hi};
        chunks[(2 + chunk) * tiling.positions] = {pairs[0].lo, pairs[1].lo, pairs[2].lo,
                                                  pairs[3].lo};
      }
    }
    publish_to_tensor_cores();
  }

  __device__ __forceinline__ static void load_group(GroupWeights& group, const Fragment* first,
                                                    int taps) {
#pragma unroll
    for (int tap = 0; tap < max_group_taps; ++tap) {
      if (tap < taps) group[tap] = load_fragment(first + tap * step_fragments);
    }
  }

  __device__ __forceinline__ void multiply_split(Totals& totals, const float* tile,
                                                 const Fragment* weights, GroupWeights& hi,
                                                 GroupWeights& lo,
                                                 const float (&factors)[2]) const {
    const std::uint32_t descriptor = matrix_descriptor(tile, tiling.positions);
    TapWalk walk;
    for (int left = tiling.plane_taps; left > 0;) {
      const int taps = min(left, tiling.group_taps);
      left -= taps;
      weights += taps * step_fragments;
      const Group group{totals, hi, lo, factors, walk, descriptor, weights, min(left, taps)};
      // A chain of wgmma must be straight code, or the assembler runs them one by one.
      if (taps == 5) {
        multiply_group<5>(group);
      } else if (taps == 4) {
        multiply_group<4>(group);
      } else if (taps == 3) {
        multiply_group<3>(group);
      } else if (taps == 2) {
        multiply_group<2>(group);
      } else {
        multiply_group<1>(group);
      }
    }
  }

  struct Group {
    Totals& totals;
    GroupWeights& hi;  ///< holds the next group's weights on return
    GroupWeights& lo;
    const float (&factors)[2];
    TapWalk& walk;
    std::uint32_t tile;
    const Fragment* next_weights;
    int next_taps;
  };

  template <int Taps>
  __device__ __forceinline__ void multiply_group(const Group& group) const {
    std::uint32_t tile_hi[Taps];
#pragma unroll
    for (std::uint32_t& start : tile_hi) start = group.tile + group.walk.next(tiling.strips);
    const int to_lo = 2 * tiling.positions;

    WarpgroupSums sums;
    begin_products();
#pragma unroll
    for (int tap = 0; tap < Taps; ++tap) {
      wgmma(sums, group.hi[tap], tile_hi[tap] + to_lo, tap > 0);
      wgmma(sums, group.lo[tap], tile_hi[tap], true);
    }
    commit_products();
    GroupWeights next_hi;
    load_group(next_hi, group.next_weights, min(group.next_taps, Taps));
    wait_for_products(sums);
    add_scaled(group.totals, sums, {group.factors[0] * lo_factor, group.factors[1] * lo_factor});

    pin(sums);
    begin_products();
#pragma unroll
    for (int tap = 0; tap < Taps; ++tap) wgmma(sums, group.hi[tap], tile_hi[tap], tap > 0);
    commit_products();
    load_group(group.lo, group.next_weights + gpu_team_size, min(group.next_taps, Taps));
    wait_for_products(sums);
    add_scaled(group.totals, sums, group.factors);
#pragma unroll
    for (int tap = 0; tap < Taps; ++tap) group.hi[tap] = next_hi[tap];
  }

  __device__ __forceinline__ void write_whole(float* tile, const Staged& staged, int thread) const {
#pragma unroll
    for (int slot = 0; slot < max_slots; ++slot) {
      const int position = slot * gpu_team_size + thread;
      if (position >= tiling.positions) break;
#pragma unroll
      for (int channel = 0; channel < stage_channels; ++channel) {
        tile[channel * tiling.positions + position] = staged[slot][channel];
      }
    }
  }

  __device__ __forceinline__ void multiply_whole(Totals& totals, const float* tile,
                                                 const float* weights) const {
    TapWalk walk;
    for (int tap = 0; tap < tiling.plane_taps; ++tap) {
      const float* values = tile + walk.next(tiling.strips);
      WarpgroupSums sums = {};
#pragma unroll 1
      for (int channel = 0; channel < stage_channels; ++channel) {
        multiply_add(sums, weights, values + channel * tiling.positions);
        weights += WgmmaTiling::block_channels;
      }
      add_scaled(totals, sums, {1, 1});
    }
  }
};

}  // namespace voxfuse::detail::cuda
