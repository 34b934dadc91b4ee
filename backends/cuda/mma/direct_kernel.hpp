// The mma engine for passes whose only result is a reduction: it reduces the accumulators, so the
// tile gets the slice's scratch and no barrier follows the staging. A team has one tile.
#pragma once

#include <cstdint>

#include "cuda/epilogue/warp_sums.hpp"
#include "cuda/mma/warp.hpp"

namespace voxfuse::detail::cuda {

/// `Along` is `Across::voxels` for moments, or `Across::channels` for a sum, max or min.
template <int WarpCells, Entry Format, Across Along>
struct MmaDirectKernel : MmaArguments {
  using Warp = MmaWarp<WarpCells, Format, channels_in(Format) == MmaTiling::entry_channels>;
  using Totals = typename Warp::Totals;
  /// Nothing else needs the registers while the tile loads.
  static constexpr int direct_batch = 2 * MmaTiling::line_batch;
  static constexpr int lane_cells = Warp::lane_cells;
  static constexpr int thread_cells = 2 * Warp::tiles;

  /// One block of channels of a staged tile.
  struct Block {
    const Warp& warp;
    TeamPlace place;
    const float4* tile;
    TileScale scale;
    int index;    ///< within the sample
    int channel;  ///< the thread's first
    int channels_left;
  };

  /// The voxels of each lane's cells (see `MmaWarp::lane_cell`) in one box and phase.
  struct LaneVoxels {
    Index3 voxel[lane_cells];
    bool exists[lane_cells];
  };

  template <class Team>
  __device__ __forceinline__ void operator()(const Team& team) const {
    const TeamPlace place = place_of(tiling, team.league_rank());
    auto* const scratch = team_scratch<float4>(team, tiling.scratch_bytes);
    float4* const tile = scratch + tiling.tile_start;
    const TileScale scale = stage_tile<Format, direct_batch>(
        team, tiling, input, place, place.box.d, 0, *input_exponents, scratch, tile);
    // A warp past the end of the volume idles. Teams take turns in which, to spread that evenly.
    const Warp warp(*this, (team.team_rank() + place.sample * warp_size) % gpu_team_size);
#pragma unroll 1
    for (int block = place.block; block < place.block + tiling.team_blocks; ++block) {
      const int in_group = block * tiling.channel_warps * MmaTiling::warp_channels + warp.row();
      const Block work{warp,
                       place,
                       tile,
                       scale,
                       place.group * tiling.blocks + block,
                       place.group * tiling.out_channels + in_group,
                       tiling.out_channels - in_group};
      if constexpr (Along == Across::voxels) {
        write_moments(work);
      } else {
        reduce_channels(work);
      }
    }
  }

  /// A cell of the box in one register, as the products leave few.
  __device__ __forceinline__ static std::uint32_t packed(Index3 cell) {
    return cell.d << 16U | cell.h << 8U | cell.w;
  }

  __device__ __forceinline__ LaneVoxels locate(std::uint32_t (&cells)[lane_cells], Index3 box,
                                               const MmaTiling::PhaseTerms& phase) const {
    const Index3 step = tiling.boxes.step;
    LaneVoxels voxels;
#pragma unroll
    for (int i = 0; i < lane_cells; ++i) {
      asm volatile("" : "+r"(cells[i]));  // or the compiler unpacks it once and for all
      const auto field = [&](unsigned shift) { return static_cast<int>(cells[i] >> shift & 255U); };
      const Index3 voxel{(box.d * tiling.box.d + field(16)) * step.d + phase.d,
                         (box.h * tiling.box.h + field(8)) * step.h + phase.h,
                         (box.w * tiling.box.w + field(0)) * tiling.w_phases + phase.w};
      voxels.voxel[i] = voxel;
      voxels.exists[i] = field(16) < tiling.box.d && voxel.d < tiling.output.d &&
                         voxel.h < tiling.output.h && voxel.w < tiling.output.w;
    }
    return voxels;
  }

  /// Calls `body(totals, voxels)` for each box and phase.
  template <class Body>
  __device__ __forceinline__ void for_each_product(const Block& block, const Body& body) const {
    const Boxes& boxes = tiling.boxes;
    Chain chain{block.tile, block.index * tiling.channel_warps + block.warp.channel_warp(), 0, 0};
    // A leading affine step, such as the bias, is done together with the scales.
    const bool starts_affine =
        Along == Across::channels && program.steps > 0 && program.instructions[0].op == Op::affine;
    float factors[2];
    Affine<float> leading[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int channel = block.channel + 8 * half;
      factors[half] = block.warp.factor_of(block.scale, channel);
      leading[half] = starts_affine
                          ? program.instructions[0].operand.template at<const Affine<float>>(
                                block.place.sample, 0)[channel]
                          : Affine<float>{};
    }
    std::uint32_t cells[lane_cells];
#pragma unroll
    for (int i = 0; i < lane_cells; ++i) cells[i] = packed(block.warp.lane_cell(i));
    const LaneVoxels first = locate(cells, block.place.box, {});
    if (!__any_sync(~0U, first.exists[0] || first.exists[lane_cells - 1])) return;
#pragma unroll 1
    for (int box = 0; box < boxes.stack_end(block.place.box) - block.place.box.d; ++box) {
#pragma unroll 1
      for (int number = 0; number < tiling.phases; ++number) {
        const MmaTiling::PhaseTerms& phase = tiling.phase_terms[number];
        Totals totals;
        chain.first_step = phase.first_step;
        chain.terms = phase.terms;
        block.warp.multiply(totals, chain, block.scale);
        if (starts_affine) {
          update_each(totals, [&](float x, int half) {
            const Affine<float>& by = leading[half];
            return (x * factors[half] + by.shift) * by.scale + by.offset;
          });
        } else {
          update_each(totals, [&](float x, int half) { return x * factors[half]; });
        }
        run_steps(block, starts_affine ? 1 : 0, totals);
        const Index3 first_box = block.place.box;
        body(totals, locate(cells, {first_box.d + box, first_box.h, first_box.w}, phase));
      }
      chain.tile += tiling.box_entries;
    }
  }

  __device__ __forceinline__ void run_steps(const Block& block, int first, Totals& totals) const {
#pragma unroll 1
    for (int step = first; step < program.steps; ++step) {
      const Instruction& instruction = program.instructions[step];
      if (instruction.op == Op::function) {
        run_function<M>(instruction, totals);
      } else {
        run_short<M, 8>(instruction, block.place.sample, block.channel, totals);
      }
    }
  }

  /// Needs all channels of the block in one warp.
  __device__ __forceinline__ void reduce_channels(const Block& block) const {
    float* const reduced = program.reduced.at<float>(block.place.sample, block.index);
    for_each_product(block, [&](Totals& totals, const LaneVoxels& voxels) {
      float values[thread_cells];
      with_fold<M>(program.reducer, [&](auto fold) {
        if (tiling.out_channels % MmaTiling::warp_channels != 0) {
          update_each(totals, [&](float x, int half) {
            return 8 * half < block.channels_left ? x : fold.template start<float>();
          });
        }
#pragma unroll
        for (int i = 0; i < thread_cells; ++i) values[i] = fold.join(totals[0][i], totals[1][i]);
        fold_quads<decltype(fold)>(values, block.warp.lane());
      });
#pragma unroll
      for (int i = 0; i < lane_cells; ++i) {
        if (!voxels.exists[i]) continue;
        reduced[program.reduced.offset(voxels.voxel[i])] =
            values[8 * i] * program.scale.as<float>();
      }
    });
  }

  /// The pivot is the mean of the first product. As that is a fair share of the values, the
  /// squares around it lose few digits. Squares that underflow are lost: the caller's eps must
  /// outweigh them.
  __device__ __forceinline__ void sum_offsets(const Block& block, float scale,
                                              OffsetSums<float> (&sums)[2]) const {
    sums[0] = sums[1] = {scale, 0};
    int count = 0;
    for_each_product(block, [&](Totals& totals, const LaneVoxels& voxels) {
      const bool is_first = count == 0;
      std::uint32_t masks[lane_cells];
#pragma unroll
      for (int i = 0; i < lane_cells; ++i) {
        masks[i] = __ballot_sync(~0U, voxels.exists[i]);
        count += __popc(masks[i]);
        masks[i] >>= block.warp.lane() % 4;
      }
      const auto for_each_cell = [&](const auto& body) {
#pragma unroll
        for (int i = 0; i < thread_cells; ++i) {
          if ((masks[i / 8] >> (i % 8 * 4) & 1U) != 0) body(totals[0][i], totals[1][i]);
        }
      };
      if (is_first) {
        float first_sums[2] = {};
        for_each_cell([&](float upper, float lower) {
          first_sums[0] += upper;
          first_sums[1] += lower;
        });
#pragma unroll
        for (int half = 0; half < 2; ++half) {
          const float mean = quad_sum(first_sums[half]) * M::inverse(static_cast<float>(count));
          sums[half].scaled_pivot = is_finite(mean) ? mean * scale : 0;
        }
      }
      // Short sums round less.
      OffsetSums<float> own[2] = {{scale, sums[0].scaled_pivot}, {scale, sums[1].scaled_pivot}};
      for_each_cell([&](float upper, float lower) {
        own[0].add(upper);
        own[1].add(lower);
      });
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        sums[half].offsets += own[half].offsets;
        sums[half].squares += own[half].squares;
      }
    });
#pragma unroll
    for (OffsetSums<float>& half : sums) {
      half = {scale, half.scaled_pivot, static_cast<float>(count), quad_sum(half.offsets),
              quad_sum(half.squares)};
    }
  }

  /// Each warp fills one slot of the partials, and empties its share of those left over.
  __device__ __forceinline__ void write_moments(const Block& block) const {
    using Range = SquareRange<float>;
    const int half = block.warp.lane() % 2;
    const bool has_channel = 8 * half < block.channels_left;
    Partial<float> partial;
    bool overflows = has_channel;
#pragma unroll 1
    for (float scale = 1; __any_sync(~0U, overflows); scale /= Range::rescale) {
      OffsetSums<float> sums[2];
      sum_offsets(block, scale, sums);
      const OffsetSums<float> own = half == 0 ? sums[0] : sums[1];
      if (overflows) partial = own.count > 0 ? own.template moments<M>() : Partial<float>{};
      overflows = overflows && scale == 1 && !(own.squares < Range::huge);
    }
    if (!has_channel) return;
    auto* const slots =
        program.reduced.at<Partial<float>>(block.place.sample, block.channel + 8 * half);
    const int cell_warps = team_warps / tiling.channel_warps;
    const int own_slot = block.place.stack * cell_warps + block.warp.cell_warp();
    const int warps = tiling.stacks * cell_warps;
    const int turn = block.warp.lane() / 2 % 2;
    for (int slot = own_slot + turn * warps; slot < tiling.slices; slot += 2 * warps) {
      slots[slot] = slot == own_slot ? partial : Partial<float>{};
    }
  }
};

}  // namespace voxfuse::detail::cuda
