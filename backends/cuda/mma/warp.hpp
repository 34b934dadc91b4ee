// One warp's product in the mma engine: 16 output channels of 32 or 64 cells.
#pragma once

#include <cstdint>

#include "cuda/mma/staging.hpp"
#include "cuda/split/tf32.hpp"
#include "kernel/interpreter.hpp"

namespace voxfuse::detail::cuda {

struct MmaArguments {
  static constexpr int term_floats = MmaTiling::entry_channels * MmaTiling::warp_channels;
  static constexpr int step_floats = MmaTiling::step_terms * term_floats;

  MmaTiling tiling;
  const Fragment* fragments;
  const int* offsets;
  const float* inverse_scales;
  const ExponentRange* input_exponents;
  const MmaWeightTraits* traits;
  const float* floats;
  Loader input;
  Program program;
};

/// Some steps of one phase in one stage.
struct Chain {
  const float4* tile;
  int weight_stage;  ///< counts [group][16 channels][stage]
  int first_step;
  int terms;
};

/// With `Prefetches`, each step's weights load while the step before it runs. That takes registers,
/// and pays unless the weights stay in the first cache.
template <int Cells, Entry Format, bool Prefetches>
class MmaWarp {
 public:
  static constexpr int tiles = Cells / 8;
  static constexpr int step_fragments = step_fragments_of(Format);
  /// Tiles that are neighbours in a row, and share the register for their address.
  static constexpr int run_tiles = MmaTiling::run_cells(Cells) > 1 ? MmaTiling::run_cells(Cells) / 8
                                                                   : 1;
  static constexpr int lane_cells = Cells / warp_size;
  /// Two channels, 8 apart, of every fourth cell.
  using Totals = float[2][2 * tiles];

  __device__ __forceinline__ MmaWarp(const MmaArguments& arguments, int thread)
      : arguments_(arguments), thread_(thread) {
    const MmaTiling& tiling = arguments.tiling;
    int own[lane_cells];
#pragma unroll
    for (int i = 0; i < lane_cells; ++i) {
      const Index3 cell = lane_cell(i);
      const int entry =
          tiling.entry({cell.d * tiling.input_step.d, cell.h * tiling.input_step.h, 0}) + cell.w;
      own[i] = cell.d < tiling.box.d ? 16 * entry : 0;
    }
    // Column n of an instruction is cell n / 2 + n % 2 * 4, which spreads stores over the banks.
    const int column_cell = lane() / 8 + lane() / 4 % 2 * 4;
#pragma unroll
    for (int tile = 0; tile < tiles; tile += run_tiles) {
      entries_[tile / run_tiles] = __shfl_sync(~0U, own[tile / 4], tile % 4 * 8 + column_cell);
    }
  }

  [[nodiscard]] __device__ __forceinline__ int lane() const { return thread_ % warp_size; }
  [[nodiscard]] __device__ __forceinline__ int channel_warp() const {
    return thread_ / warp_size & (arguments_.tiling.channel_warps - 1);
  }
  [[nodiscard]] __device__ __forceinline__ int cell_warp() const {
    return static_cast<int>(thread_ / warp_size >> (arguments_.tiling.channel_warps >> 1));
  }
  /// The first of this thread's two channels in the team's block.
  [[nodiscard]] __device__ __forceinline__ int row() const {
    return channel_warp() * MmaTiling::warp_channels + lane() / 4;
  }
  /// The warp's cells, dealt out to its lanes in turn.
  [[nodiscard]] __device__ __forceinline__ Index3 lane_cell(int turn) const {
    return arguments_.tiling.box_grid.cell(cell_warp() * Cells + turn * warp_size + lane());
  }

  /// The totals still lack `factor_of`.
  __device__ __forceinline__ void multiply(Totals& totals, const Chain& chain,
                                           TileScale scale) const {
    if (!scale.splits()) {
      multiply_whole(totals, chain, first_step_of(chain));
    } else if (Format == Entry::rounded ||
               chain.terms <= __ldg(&arguments_.traits->longest_chain)) {
      multiply_split(totals, chain, first_step_of(chain));
    } else {
      multiply_by_steps(totals, chain, first_step_of(chain));
    }
  }

  /// What undoes the scales of the tile and of a channel's weights.
  [[nodiscard]] __device__ __forceinline__ float factor_of(TileScale scale, int channel) const {
    const float of_weights = __ldg(arguments_.inverse_scales + channel);
    return scale.splits() ? of_weights * scale.inverse : 1;
  }

 private:
  struct Step {
    StepWeights weights;
    int offset;
  };

  /// Of one instruction's eight cells.
  struct TileSums {
    float leading[4] = {};
    float corrections[4] = {};
  };

  [[nodiscard]] __device__ __forceinline__ std::int64_t first_step_of(const Chain& chain) const {
    return stride_times(chain.weight_stage, arguments_.tiling.stage_steps) + chain.first_step;
  }

  [[nodiscard]] __device__ __forceinline__ int entry_of(int tile) const {
    return entries_[tile / run_tiles] + tile % run_tiles * 8 * 16;
  }

  __device__ __forceinline__ void multiply_tile(TileSums& sums, const Chain& chain,
                                                const Step& step, int tile) const {
    multiply_entry<Format>(
        sums.leading, sums.corrections, step.weights,
        reinterpret_cast<const char*>(chain.tile) + step.offset + entry_of(tile));
  }

  __device__ __forceinline__ static void join(Totals& totals, const TileSums& sums, int tile) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      totals[i / 2][2 * tile + i % 2] = Format == Entry::rounded
                                            ? sums.leading[i]
                                            : sums.leading[i] + sums.corrections[i] * lo_factor;
    }
  }

  __device__ __forceinline__ void multiply_split(Totals& totals, const Chain& chain,
                                                 std::int64_t first_step) const {
    const Fragment* weights = arguments_.fragments + (first_step * step_fragments + lane());
    const int* offset =
        arguments_.offsets + (chain.first_step * MmaTiling::step_terms + lane() % 4);
    const auto load_step = [&](int ahead) {
      return Step{
          {load_fragment(weights + ahead * step_fragments),
           Format == Entry::rounded ? Fragment{}
                                    : load_fragment(weights + ahead * step_fragments + warp_size)},
          __ldg(offset + ahead * MmaTiling::step_terms)};
    };
    TileSums sums[tiles];
    const auto multiply = [&](const Step& step) {
#pragma unroll
      for (int tile = 0; tile < tiles; ++tile) multiply_tile(sums[tile], chain, step, tile);
    };
    if (chain.terms == 0) return update_each(totals, [](float, int) { return 0.0F; });
    const auto advance = [&](int steps) {
      weights += steps * step_fragments;
      offset += steps * MmaTiling::step_terms;
    };
    // The first step stands apart, which spares clearing the sums.
    int left = chain.terms - MmaTiling::step_terms;
    if constexpr (!Prefetches) {
      int next_offset = __ldg(offset + MmaTiling::step_terms);
      multiply(load_step(0));
#pragma unroll 1
      for (; left > 0; left -= MmaTiling::step_terms, advance(1)) {
        const Step step{load_step(1).weights, next_offset};
        next_offset = __ldg(offset + 2 * MmaTiling::step_terms);
        multiply(step);
      }
    } else {
      Step current = load_step(1);
      multiply(load_step(0));
#pragma unroll 1
      for (; left > MmaTiling::step_terms; left -= 2 * MmaTiling::step_terms, advance(2)) {
        const Step next = load_step(2);
        multiply(current);
        current = load_step(3);
        multiply(next);
      }
      if (left > 0) multiply(current);
    }
#pragma unroll
    for (int tile = 0; tile < tiles; ++tile) join(totals, sums[tile], tile);
  }

  /// Each step's sums start from zero, and are added in ordinary arithmetic.
  __device__ __forceinline__ void multiply_by_steps(Totals& totals, const Chain& chain,
                                                    std::int64_t first_step) const {
    const Fragment* weights = arguments_.fragments + (first_step * step_fragments + lane());
    const int* offsets =
        arguments_.offsets + (chain.first_step * MmaTiling::step_terms + lane() % 4);
    update_each(totals, [](float, int) { return 0.0F; });
#pragma unroll 1
    for (int term = 0; term < chain.terms;
         term += MmaTiling::step_terms, weights += step_fragments) {
      const Step step{{load_fragment(weights), load_fragment(weights + warp_size)},
                      __ldg(offsets + term)};
#pragma unroll
      for (int tile = 0; tile < tiles; ++tile) {
        TileSums sums;
        multiply_tile(sums, chain, step, tile);
#pragma unroll
        for (int i = 0; i < 4; ++i)
          totals[i / 2][2 * tile + i % 2] += sums.leading[i] + sums.corrections[i] * lo_factor;
      }
    }
  }

  /// Of this thread's term and its first or second row.
  [[nodiscard]] __device__ __forceinline__ float whole_weight(const Chain& chain, std::int64_t step,
                                                              int channel, int half) const {
    const int row = lane() / 4 + 8 * half;
    if (arguments_.traits->has_floats) {
      return arguments_
          .floats[step * MmaArguments::step_floats + lane() % 4 * MmaArguments::term_floats +
                  channel * MmaTiling::warp_channels + row];
    }
    const auto part = [&](int table) {
      const Fragment& own =
          arguments_.fragments[step * step_fragments + table * warp_size + lane()];
      return widen<M>(
          reinterpret_cast<const Float16*>(own.pairs + channel / 2 * 2 + half)[channel % 2]);
    };
    const float scaled = Format == Entry::rounded ? part(0) : part(0) + part(1) * lo_factor;
    const MmaTiling& tiling = arguments_.tiling;
    const int block = opaque(chain.weight_stage) / tiling.stages;
    const int group_blocks = tiling.blocks * tiling.channel_warps;
    return scaled *
           arguments_.inverse_scales[block / group_blocks * tiling.out_channels +
                                     block % group_blocks * MmaTiling::warp_channels + row];
  }

  /// With TF32 products, for a tile that cannot be split. Each instruction's sums start from zero.
  __device__ __forceinline__ void multiply_whole(Totals& totals, const Chain& chain,
                                                 std::int64_t first_step) const {
    const int own_term = lane() % 4;
    const int* offsets = arguments_.offsets + (chain.first_step * MmaTiling::step_terms + own_term);
    update_each(totals, [](float, int) { return 0.0F; });
#pragma unroll 1
    for (int term = 0; term < chain.terms; term += MmaTiling::step_terms, ++first_step) {
      const char* const terms = reinterpret_cast<const char*>(chain.tile) + offsets[term];
#pragma unroll 1
      for (int channel = 0; channel < channels_in(Format); channel += 2) {
        StepWeights by;
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          const WideWeight weight =
              split_wide(whole_weight(chain, first_step, channel + i / 2, i % 2));
          by.leading.pairs[i] = weight.hi;
          by.correcting.pairs[i] = weight.lo;
        }
#pragma unroll
        for (int tile = 0; tile < tiles; ++tile) {
          // An infinite input must not meet the zero weights of a term that only fills a step.
          const auto* const entry = reinterpret_cast<const float2*>(terms + entry_of(tile));
          add_whole(totals, tile, by,
                    term + own_term < chain.terms ? entry[channel / 2] : float2{});
        }
      }
    }
  }

  __device__ __forceinline__ static void add_whole(Totals& totals, int tile, const StepWeights& by,
                                                   float2 inputs) {
    const auto operand_of = [](float x) {
      x = __fadd_rn(x, 0);  // which makes any NaN one that stays a NaN in TF32
      return __float_as_uint(Format == Entry::rounded ? nearest_tf32(x) : x);
    };
    const std::uint32_t first = operand_of(inputs.x);
    const std::uint32_t second = operand_of(inputs.y);
    TileSums sums;
    mma_tf32(sums.leading, by.leading, first, second);
    if constexpr (Format != Entry::rounded) {
      mma_tf32(sums.corrections, by.correcting, lowered(first), lowered(second));
      mma_tf32(sums.corrections, by.leading, wide_lo_of(first), wide_lo_of(second));
    }
#pragma unroll
    for (int i = 0; i < 4; ++i)
      totals[i / 2][2 * tile + i % 2] += join_wide(sums.leading[i], sums.corrections[i]);
  }

  const MmaArguments& arguments_;
  unsigned thread_;
  int entries_[tiles / run_tiles];  ///< in bytes, of the cells that this lane loads
};

}  // namespace voxfuse::detail::cuda
