// One team computes a stack of boxes (see kernel/boxes.hpp) from a tile of their input. A warp
// takes 16 output channels of 32 or 64 cells. The tile has a line for each plane and four channels:
//
//                              position, row by row ->
//   plane 0, channels 0-3    [ e e e e e e e e e e e e ]     An entry is (hi x 4, lo x 4), so one
//   plane 0, channels 4-7    [ e e e e e e e e e e e e ]     load, at a cell's address plus an
//   plane 1, channels 0-3    [ e e e e e e e e e e e e ]     offset from a table, feeds three mma.
//
// A tile that cannot be split keeps its floats. The slice has its own space.
#pragma once

#include <cstdint>

#include "cuda/mma_staging.hpp"
#include "kernel/finish.hpp"

namespace voxfuse::detail::cuda {

struct MmaArguments {
  static constexpr int step_fragments = 2 * warp_size;
  static constexpr int term_floats = MmaTiling::entry_channels * MmaTiling::warp_channels;
  static constexpr int step_floats = MmaTiling::step_terms * term_floats;

  MmaTiling tiling;
  const Fragment* fragments;
  const float* floats;
  const int* offsets;
  const float* inverse_scales;
  const ExponentRange* input_exponents;
  Loader input;
  Program program;
};

template <int WarpCells>
struct MmaKernel : MmaArguments {
  static constexpr int tiles = WarpCells / 8;
  /// Two channels, 8 apart, of every fourth cell.
  using Totals = float[2][2 * tiles];

  /// A thread's fixed place in the team.
  struct Place {
    int lane;
    int channel_warp;
    int row;
    int first_cell;      ///< of its totals
    int entries[tiles];  ///< in bytes, of the cells that it loads for
  };

  /// Some steps of one phase in one stage.
  struct Chain {
    const char* tile;
    std::int64_t stage_step;  ///< of the weights
    int first;
    int terms;
  };

  template <class Team>
  __device__ __forceinline__ void operator()(const Team& team) const {
    const Boxes& boxes = tiling.boxes;
    int sample = team.league_rank();
    const int first_block = tiling.block_teams.peel(sample) * tiling.team_blocks;
    const Index3 first_box = boxes.peel(sample);
    const int group = tiling.groups.peel(sample);
    auto* const header = team_scratch<MmaHeader>(team, tiling.scratch_bytes);
    auto* const slice_values = reinterpret_cast<float*>(header + 1);
    auto* const tile = reinterpret_cast<float4*>(slice_values + tiling.slice_floats);
    const Place place = place_of(team.team_rank());
    const int block_channels = tiling.channel_warps * MmaTiling::warp_channels;
    const int box_planes = tiling.box.d * tiling.input_step.d;

    TileScale scale{};
    const int stack_end = boxes.stack_end(first_box);
    for (int tile_box = first_box.d; tile_box < stack_end; tile_box += tiling.tile_boxes) {
      const int tile_end = min(tile_box + tiling.tile_boxes, stack_end);
      bool is_staged = false;
      const auto stage_input = [&](int stage) {
        if (is_staged) return;
        is_staged = tiling.stages == 1;
        const TileRequest request{
            sample,
            group,
            stage,
            {tile_box * box_planes + tiling.first_tap.d,
             first_box.h * tiling.box.h * tiling.input_step.h + tiling.first_tap.h,
             first_box.w * tiling.box.w * tiling.input_step.w + tiling.first_tap.w},
            ((tile_end - tile_box) * box_planes + tiling.plane_halo) * tiling.quads.divisor()};
        scale = stage_tile(team, tiling, input, request, *input_exponents, *header, tile);
      };

      for (int block = first_block; block < first_block + tiling.team_blocks; ++block) {
        for (Index3 box{tile_box, first_box.h, first_box.w}; box.d < tile_end; ++box.d) {
          const float4* box_tile = tile + tiling.entry({(box.d - tile_box) * box_planes, 0, 0});
          Index3 phase{};
          for (int number = 0; phase.d < boxes.phases.d; ++number) {
            const Slice<float> slice{
                .values = slice_values,
                .pitch = tiling.slice_pitch,
                .sample = sample,
                .first_channel = group * tiling.out_channels + block * block_channels,
                .channels = min(block_channels, tiling.out_channels - block * block_channels),
                .channel_block = group * tiling.blocks + block,
                .voxel_block = boxes.voxel_block(box, number),
                .run = boxes.run(box, phase)};
            for (int stage = 0; stage < tiling.stages; ++stage) {
              stage_input(stage);
              add_stage(team, slice, place, box_tile, scale, number, stage);
            }
            finish<M>(team, program, slice);
            if (++phase.h == boxes.phases.h) phase = {phase.d + 1, 0, 0};
          }
        }
      }
    }
  }

  [[nodiscard]] __device__ __forceinline__ int entry_of(int cell) const {
    const Index3 in_box = tiling.box_grid.cell(cell < tiling.box_cells ? cell : 0);
    return tiling.entry({in_box.d * tiling.input_step.d, in_box.h * tiling.input_step.h, 0}) +
           in_box.w;
  }

  [[nodiscard]] __device__ __forceinline__ Place place_of(int thread) const {
    const int lane = thread % warp_size;
    const int warp = thread / warp_size;
    const int channel_warp = warp & (tiling.channel_warps - 1);
    const int first_cell = (warp >> (tiling.channel_warps / 2)) * WarpCells;
    Place place{lane,
                channel_warp,
                channel_warp * MmaTiling::warp_channels + lane / 4,
                first_cell + lane % 4,
                {}};
    // Column n of an instruction is cell n / 2 + n % 2 * 4, which spreads stores over the banks.
#pragma unroll
    for (int tile = 0; tile < tiles; ++tile) {
      place.entries[tile] = 16 * entry_of(first_cell + 8 * tile + lane / 8 + lane / 4 % 2 * 4);
    }
    return place;
  }

  /// Adds one stage's products to the slice, for each phase along w.
  template <class Team>
  __device__ __forceinline__ void add_stage(const Team& team, const Slice<float>& slice,
                                            const Place& place, const float4* tile, TileScale scale,
                                            int slice_phase, int stage) const {
    constexpr int chain_terms = MmaTiling::max_chain_steps * MmaTiling::step_terms;
    const int weight_block = slice.channel_block * tiling.channel_warps + place.channel_warp;
    const std::int64_t stage_step =
        stride_times(weight_block * tiling.stages + stage, tiling.stage_steps);
    const int channel = slice.first_channel + place.row;
    const float factors[2] = {__ldg(inverse_scales + channel) * scale.inverse,
                              __ldg(inverse_scales + channel + 8) * scale.inverse};
#pragma unroll 1
    for (int w_phase = 0; w_phase < tiling.w_phases; ++w_phase) {
      const auto [first_step, terms] = tiling.phase_terms[slice_phase * tiling.w_phases + w_phase];
      float* const target = slice.at(place.row, place.first_cell * tiling.w_phases + w_phase);
      int done = 0;
#pragma unroll 1
      do {
        const Chain chain{reinterpret_cast<const char*>(tile), stage_step,
                          first_step + done / MmaTiling::step_terms,
                          min(terms - done, chain_terms)};
        Totals totals;
        if (scale.splits) {
          multiply_split(totals, place, chain, factors);
        } else {
          multiply_whole(totals, place, chain);
        }
        if (stage > 0 || done > 0) {
          for_each_total(totals, target, [](float& total, float earlier) { total += earlier; });
        } else if (w_phase == 0) {
          M::barrier(team);  // the last slice is finished
        }
        done += chain_terms;
        if (stage == tiling.stages - 1 && done >= terms) {
          run_in_registers<M, 8>(program, slice.sample, channel, totals);
        }
        for_each_total(totals, target, [](float total, float& in_slice) { in_slice = total; });
      } while (done < terms);
    }
  }

  template <class Body>
  __device__ __forceinline__ void for_each_total(Totals& totals, float* target,
                                                 const Body& body) const {
    const auto with_spacing = [&](int spacing) {
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        float* const row = target + 8 * half * tiling.slice_pitch;
#pragma unroll
        for (int i = 0; i < 2 * tiles; ++i) body(totals[half][i], row[i * spacing]);
      }
    };
    // The usual spacings become constants in the addresses.
    if (tiling.w_phases == 1) {
      with_spacing(4);
    } else if (tiling.w_phases == 2) {
      with_spacing(8);
    } else {
      with_spacing(4 * tiling.w_phases);
    }
  }

  __device__ __forceinline__ void multiply_split(Totals& totals, const Place& place,
                                                 const Chain& chain,
                                                 const float (&factors)[2]) const {
    struct Step {
      Fragment hi;
      Fragment lo;
      int offset;
    };
    const Fragment* weights =
        fragments + ((chain.stage_step + chain.first) * step_fragments + place.lane);
    const int* offset = offsets + (chain.first * MmaTiling::step_terms + place.lane % 4);
    const auto load_step = [&](int ahead) {
      return Step{load_fragment(weights + ahead * step_fragments),
                  load_fragment(weights + ahead * step_fragments + warp_size),
                  __ldg(offset + ahead * MmaTiling::step_terms)};
    };
    float leading[tiles][4] = {};
    float corrections[tiles][4] = {};
    const auto multiply = [&](const Step& step) {
      const char* const terms = chain.tile + step.offset;
#pragma unroll
      for (int pair = 0; pair < tiles; pair += 2) {
        const uint4 a = *reinterpret_cast<const uint4*>(terms + place.entries[pair]);
        const uint4 b = *reinterpret_cast<const uint4*>(terms + place.entries[pair + 1]);
        mma(corrections[pair], step.hi, a.z, a.w);
        mma(corrections[pair + 1], step.hi, b.z, b.w);
        mma(leading[pair], step.hi, a.x, a.y);
        mma(leading[pair + 1], step.hi, b.x, b.y);
        mma(corrections[pair], step.lo, a.x, a.y);
        mma(corrections[pair + 1], step.lo, b.x, b.y);
      }
    };
    const auto advance = [&](int steps) {
      weights += steps * step_fragments;
      offset += steps * MmaTiling::step_terms;
    };
    // Each step's weights load while the step before it runs.
    const int steps = divide_up(chain.terms, MmaTiling::step_terms);
    Step current = load_step(0);
    if (steps % 2 != 0) {
      const Step next = load_step(1);
      multiply(current);
      current = next;
      advance(1);
    }
#pragma unroll 1
    for (int pairs = steps / 2; pairs > 0; --pairs) {
      const Step next = load_step(1);
      multiply(current);
      current = load_step(2);
      multiply(next);
      advance(2);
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

  /// In float32, for a tile that cannot be split.
  __device__ __forceinline__ void multiply_whole(Totals& totals, const Place& place,
                                                 const Chain& chain) const {
    const float* weights =
        floats + ((chain.stage_step + chain.first) * step_floats + place.lane / 4);
    update_each(totals, [](float, int) { return 0.0F; });
#pragma unroll 1
    for (int term = 0; term < chain.terms; ++term, weights += term_floats) {
      const char* const entries = chain.tile + offsets[chain.first * MmaTiling::step_terms + term];
      float by[2][MmaTiling::entry_channels];
      for (int i = 0; i < 8; ++i) by[i % 2][i / 2] = weights[8 * i];
#pragma unroll
      for (int i = 0; i < 2 * tiles; ++i) {
        // The thread that loads this cell for the tensor cores knows where it lies.
        const int entry = __shfl_sync(~0U, place.entries[i / 2], place.lane % 4 * 8 + i % 2 * 4);
        const float4 x = *reinterpret_cast<const float4*>(entries + entry);
#pragma unroll
        for (int half = 0; half < 2; ++half) {
          const auto& [a, b, c, d] = by[half];
          totals[half][i] += a * x.x + b * x.y + c * x.z + d * x.w;
        }
      }
    }
  }
};

}  // namespace voxfuse::detail::cuda
