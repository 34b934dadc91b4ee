// One team computes a stack of boxes (see kernel/boxes.hpp) from a tile of their input. A warp
// takes 16 output channels of 32 or 64 cells. The tile has a line for each plane and four channels:
//
//                              position, row by row ->
//   plane 0, channels 0-3    [ e e e e e e e e e e e e ]     An entry (see entry.hpp) lies
//   plane 0, channels 4-7    [ e e e e e e e e e e e e ]     at a cell's address plus an offset
//   plane 1, channels 0-3    [ e e e e e e e e e e e e ]     from a table.
//
// A tile that cannot be split keeps its floats. The slice has its own space.
#pragma once

#include "cuda/mma/warp.hpp"
#include "kernel/finish.hpp"

namespace voxfuse::detail::cuda {

template <int WarpCells, Entry Format>
struct MmaKernel : MmaArguments {
  using Warp = MmaWarp<WarpCells, Format, true>;
  using Totals = typename Warp::Totals;

  template <class Team>
  __device__ __forceinline__ void operator()(const Team& team) const {
    const Boxes& boxes = tiling.boxes;
    const TeamPlace place = place_of(tiling, team.league_rank());
    auto* const scratch = team_scratch<float4>(team, tiling.scratch_bytes);
    float4* const tile = scratch + tiling.tile_start;
    const Warp warp(*this, team.team_rank());
    const int block_channels = tiling.channel_warps * MmaTiling::warp_channels;

    TileScale scale{};
    for (int first = place.box.d; first < boxes.stack_end(place.box); first += tiling.tile_boxes) {
      const int tile_end = min(first + tiling.tile_boxes, boxes.stack_end(place.box));
      bool is_staged = false;
      for (int block = place.block; block < place.block + tiling.team_blocks; ++block) {
        for (Index3 box{first, place.box.h, place.box.w}; box.d < tile_end; ++box.d) {
          for (int number = 0; number < tiling.phases; number += tiling.w_phases) {
            const MmaTiling::PhaseTerms& phase = tiling.phase_terms[number];
            Slice<float> slice{
                .values = reinterpret_cast<float*>(scratch + tiling.slice_start),
                .pitch = tiling.slice_pitch,
                .sample = place.sample,
                .first_channel = place.group * tiling.out_channels + block * block_channels,
                .channels = min(block_channels, tiling.out_channels - block * block_channels),
                .channel_block = place.group * tiling.blocks + block,
                .voxel_block = 0,
                .run = {}};
            for (int stage = 0; stage < tiling.stages; ++stage) {
              if (!is_staged) {
                scale = stage_tile<Format, MmaTiling::line_batch>(team, tiling, input, place, first,
                                                                  stage, input_exponents[stage],
                                                                  scratch, tile);
              }
              is_staged = tiling.stages == 1;
              add_stage(team, slice, warp, tile + (box.d - first) * tiling.box_entries, scale,
                        number, stage);
            }
            slice.voxel_block = boxes.voxel_block(box, phase.d * boxes.phases.h + phase.h);
            slice.run = boxes.run(box, {phase.d, phase.h, 0});
            finish<M>(team, program, slice);
          }
        }
      }
    }
  }

  /// Adds one stage's products to the slice, for each phase along w.
  template <class Team>
  __device__ __forceinline__ void add_stage(const Team& team, const Slice<float>& slice,
                                            const Warp& warp, const float4* tile, TileScale scale,
                                            int first_phase, int stage) const {
    constexpr int chain_terms = MmaTiling::max_chain_steps * MmaTiling::step_terms;
    const int weight_block = slice.channel_block * tiling.channel_warps + warp.channel_warp();
    const int channel = slice.first_channel + warp.row();
    const float factors[2] = {warp.factor_of(scale, channel), warp.factor_of(scale, channel + 8)};
    const int first_cell = warp.cell_warp() * WarpCells + warp.lane() % 4;
#pragma unroll 1
    for (int w_phase = 0; w_phase < tiling.w_phases; ++w_phase) {
      const MmaTiling::PhaseTerms& phase = tiling.phase_terms[first_phase + w_phase];
      int done = 0;
#pragma unroll 1
      do {
        Totals totals;
        warp.multiply(
            totals,
            {tile, weight_block * tiling.stages + stage,
             phase.first_step + done / MmaTiling::step_terms, min(phase.terms - done, chain_terms)},
            scale);
        update_each(totals, [&](float x, int half) { return x * factors[half]; });
        float* const target = slice.at(warp.row(), first_cell * tiling.w_phases + w_phase);
        const bool is_first = stage == 0 && done == 0;
        if (!is_first) {
          for_each_total(totals, target, [](float& total, float earlier) { total += earlier; });
        }
        done += chain_terms;
        if (stage == tiling.stages - 1 && done >= phase.terms) {
          run_in_registers<M, 8>(program, slice.sample, channel, totals);
        }
        if (is_first && w_phase == 0) M::barrier(team);  // the last slice is finished
        for_each_total(totals, target, [](float total, float& in_slice) { in_slice = total; });
      } while (done < phase.terms);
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
        for (int i = 0; i < WarpCells / 4; ++i) body(totals[half][i], row[i * spacing]);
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
};

}  // namespace voxfuse::detail::cuda
