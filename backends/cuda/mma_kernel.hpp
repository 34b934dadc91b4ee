// One team computes one run of a strip (see strips.hpp) in a few planes, 16 output channels at a
// time; each warp takes 64 of the run's voxels. The tile has one line per plane and channel:
//
//                         position ->
//   plane 0, channel 0  [ w w w w w w w w | halo ]      A word is one input's (hi, lo), so the pair
//   plane 0, channel 1  [ w w w w w w w w | halo ]      lies along K and a term of the sum is one
//   plane 1, channel 0  [ w w w w w w w w | halo ]      load at an offset from a table.
//
// A tile that cannot be split keeps its floats. The slice has its own space.
#pragma once

#include <cstdint>

#include "cuda/accumulators.hpp"
#include "cuda/mma_tiling.hpp"
#include "cuda/split_tile.hpp"
#include "kernel/finish.hpp"

namespace voxfuse::detail::cuda {

struct MmaKernel {
  static constexpr int tiles = MmaTiling::warp_columns / 8;
  static constexpr int step_floats = MmaTiling::step_terms * MmaTiling::block_channels;
  using Sums = float[tiles][4];
  using Totals = float[2][2 * tiles];

  MmaTiling tiling;
  const Fragment* fragments;
  const float* floats;
  const int* offsets;
  const float* inverse_scales;
  const ExponentRange* input_exponents;
  Loader input;
  Program program;

  template <class Team>
  __device__ void operator()(const Team& team) const {
    const Strips& strips = tiling.strips;
    int sample = team.league_rank();
    const int run = strips.runs.peel(sample);
    const int strip = strips.strips.peel(sample);
    const int first_plane = tiling.slabs.peel(sample) * tiling.team_planes;
    const int planes = min(tiling.team_planes, strips.output.d - first_plane);
    auto* const scratch = team_scratch<char>(team, tiling.scratch_bytes);
    Slice<float> slice{.values = reinterpret_cast<float*>(scratch + MmaTiling::header_bytes),
                       .pitch = slice_pitch(MmaTiling::columns),
                       .sample = sample,
                       .first_channel = 0,
                       .channels = 0,
                       .channel_block = 0,
                       .voxel_block = 0,
                       .run = strips.run(first_plane, strip, run)};
    float* const tile = slice.values + MmaTiling::slice_floats;
    const int lane = team.team_rank() % warp_size;
    const int warp_column = team.team_rank() / warp_size * MmaTiling::warp_columns;
    const FragmentPlace place(lane, 0, warp_column);

    TileScale scale{};
    for (int plane = 0; plane < planes; ++plane) {
      slice.run.origin.d = first_plane + plane;
      slice.voxel_block =
          slice.run.origin.d * strips.runs_in_plane() + strip * strips.runs.divisor() + run;
      const float* lines = tile + plane * tiling.stage_channels * tiling.line_pitch;
      for (int block = 0; block < tiling.blocks; ++block) {
        slice.channel_block = block;
        slice.first_channel = block * MmaTiling::block_channels;
        slice.channels = min(MmaTiling::block_channels, tiling.out_channels - slice.first_channel);
        for (int stage = 0; stage < tiling.stages; ++stage) {
          if (tiling.stages > 1 || (plane == 0 && block == 0)) {
            scale = stage_tile(team, tile, reinterpret_cast<Magnitudes*>(scratch), slice, planes,
                               stage);
          }
          const std::int64_t step = (std::int64_t{block} * tiling.stages + stage) * tiling.steps;
          Totals totals = {};
          if (warp_column >= slice.run.columns) {
            // This warp's voxels lie past the end of the plane.
          } else if (scale.splits) {
            const float* row_scales = inverse_scales + slice.first_channel + place.row;
            multiply_split(totals, lines + warp_column + lane / 4,
                           fragments + step * warp_size + lane, lane % 4,
                           {row_scales[0] * scale.inverse, row_scales[8] * scale.inverse});
          } else {
            multiply_whole(totals, lines + place.column, floats + step * step_floats + place.row);
          }
          if (stage > 0) {
            for_each_pair(slice, place, totals, [](const float2& earlier, float& x, float& y) {
              x += earlier.x;
              y += earlier.y;
            });
          }
          if (stage == tiling.stages - 1) run_register_steps(program, slice, place, totals);
          // Frees the slice from the last finish, and the tile for the next stage.
          team.team_barrier();
          write_slice(slice, place, totals);
        }
        finish(team, program, slice);
      }
    }
  }

  template <class Team>
  __device__ __forceinline__ TileScale stage_tile(const Team& team, float* tile,
                                                  Magnitudes* by_warp, const Slice<float>& slice,
                                                  int planes, int stage) const {
    const Strips& strips = tiling.strips;
    const int tile_planes = planes + (strips.kernel.d - 1) * strips.dilation.d;
    const int first_channel = stage * tiling.stage_channels;
    const int channels = tiling.in_channels - first_channel;
    const float* source = input.tensor.at<const float>(slice.sample, first_channel);
    for_each_item(team, tiling.line_pitch, [&](int position) {
      const std::int64_t offset = strips.offset_in_plane(input, slice.run, position);
      std::uint32_t target = shared_address(tile + position);
#pragma unroll 1
      for (int plane = 0; plane < tile_planes; ++plane) {
        const int source_plane =
            input.source_plane(slice.run.origin.d + strips.first_tap.d + plane);
        const int present = offset < 0 || source_plane < 0 ? 0 : channels;
        const float* value = source + (offset + source_plane * input.tensor.d);
#pragma unroll 1
        for (int channel = 0; channel < tiling.stage_channels; ++channel) {
          copy_async(target, value, channel < present);
          target += 4 * tiling.line_pitch;
          value += input.tensor.c;
        }
      }
    });
    const ExponentRange allowed = *input_exponents;
    wait_for_copies();
    team.team_barrier();

    const int quads = tile_planes * tiling.stage_channels * tiling.line_pitch / 4;
    Magnitudes magnitudes;
    for_each_item(team, quads, [&](int index) {
      const Quad<float> quad = quad_at(tile + 4 * index);
#pragma unroll
      for (const float value : quad.lane) magnitudes.include(value);
    });
    const TileScale scale = team_scale(team, magnitudes, by_warp, allowed);
    if (!scale.splits) return scale;
    for_each_item(team, quads, [&](int index) {
      const Quad<float> quad = quad_at(tile + 4 * index);
      const SplitPair a = split(quad.lane[0], quad.lane[1], scale.factor);
      const SplitPair b = split(quad.lane[2], quad.lane[3], scale.factor);
      reinterpret_cast<uint4*>(tile)[index] = {low_halves(a.hi, a.lo), high_halves(a.hi, a.lo),
                                               low_halves(b.hi, b.lo), high_halves(b.hi, b.lo)};
    });
    team.team_barrier();
    return scale;
  }

  /// The weights of one step, and where this thread's two terms of it lie.
  struct Step {
    Fragment weights;
    const std::uint32_t* first;
    const std::uint32_t* second;

    /// The weights' hi alone, for the rows g and g + 8.
    [[nodiscard]] __device__ __forceinline__ std::uint32_t hi(int half) const {
      return high_halves(weights.pairs[half], weights.pairs[half + 2]);
    }
  };

  __device__ __forceinline__ void multiply_split(Totals& totals, const float* lines,
                                                 const Fragment* weights, int term,
                                                 const float (&factors)[2]) const {
    const auto load_step = [&](int index) {
      const int2 offset = __ldg(reinterpret_cast<const int2*>(offsets) + (4 * index + term));
      const auto* bytes = reinterpret_cast<const char*>(lines);
      return Step{load_fragment(weights + index * warp_size),
                  reinterpret_cast<const std::uint32_t*>(bytes + offset.x),
                  reinterpret_cast<const std::uint32_t*>(bytes + offset.y)};
    };
    Sums leading = {};
    Sums corrections = {};
    int index = tiling.steps % 2;
    if (index == 1) {
      const Step a = load_step(0);
#pragma unroll
      for (int tile = 0; tile < tiles; ++tile) {
        const std::uint32_t words[2] = {a.first[8 * tile], a.second[8 * tile]};
        mma_16(corrections[tile], a.weights, words[0], words[1]);
        mma_8(leading[tile], a.hi(0), a.hi(1), low_halves(words[0], words[1]));
      }
    }
    // The hi products of two steps fill one instruction.
#pragma unroll 1
    for (; index < tiling.steps; index += 2) {
      const Step a = load_step(index);
      const Step b = load_step(index + 1);
      const Fragment hi{{a.hi(0), a.hi(1), b.hi(0), b.hi(1)}};
#pragma unroll
      for (int tile = 0; tile < tiles; ++tile) {
        const std::uint32_t words[4] = {a.first[8 * tile], a.second[8 * tile], b.first[8 * tile],
                                        b.second[8 * tile]};
        mma_16(corrections[tile], a.weights, words[0], words[1]);
        mma_16(leading[tile], hi, low_halves(words[0], words[1]), low_halves(words[2], words[3]));
        mma_16(corrections[tile], b.weights, words[2], words[3]);
      }
    }
#pragma unroll
    for (int tile = 0; tile < tiles; ++tile) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        totals[i / 2][2 * tile + i % 2] =
            (leading[tile][i] + corrections[tile][i] * lo_factor) * factors[i / 2];
      }
    }
  }

  __device__ __forceinline__ void multiply_whole(Totals& totals, const float* lines,
                                                 const float* weights) const {
    constexpr int terms_per_sum = 32;  // short sums round less
    for (int first = 0; first < tiling.stage_terms; first += terms_per_sum) {
      Sums sums = {};
#pragma unroll 1
      for (int term = first; term < min(first + terms_per_sum, tiling.stage_terms); ++term) {
        multiply_add(sums, weights + term * MmaTiling::block_channels,
                     lines + offsets[offset_slot(term)] / 4);
      }
      add_scaled(totals, sums, {1, 1});
    }
  }
};

}  // namespace voxfuse::detail::cuda
