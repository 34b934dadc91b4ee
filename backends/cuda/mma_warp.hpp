// One warp's product in the mma engine: 16 output channels of 32 or 64 cells.
#pragma once

#include <cstdint>

#include "cuda/mma_staging.hpp"
#include "kernel/interpreter.hpp"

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

/// Some steps of one phase in one stage.
struct Chain {
  const float4* tile;
  int weight_stage;  ///< counts [group][16 channels][stage]
  int first_step;
  int terms;
};

template <int Cells>
class MmaWarp {
 public:
  static constexpr int tiles = Cells / 8;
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
    for (int tile = 0; tile < tiles; ++tile) {
      entries_[tile] = __shfl_sync(~0U, own[tile / 4], tile % 4 * 8 + column_cell);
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

  struct Step {
    Fragment hi;
    Fragment lo;
    int offset;
  };

  /// The totals still lack `factor_of`.
  __device__ __forceinline__ void multiply(Totals& totals, const Chain& chain,
                                           TileScale scale) const {
    if (scale.splits()) {
      multiply_split(totals, chain, first_step_of(chain));
    } else {
      multiply_whole(totals, chain, first_step_of(chain));
    }
  }

  /// What undoes the scales of the tile and of a channel's weights.
  [[nodiscard]] __device__ __forceinline__ float factor_of(TileScale scale, int channel) const {
    const float of_weights = __ldg(arguments_.inverse_scales + channel);
    return scale.splits() ? of_weights * scale.inverse : 1;
  }

  /// Loads a short chain's weights, so that many products can share them. Steps past the chain's
  /// end get zeros.
  template <int Steps>
  __device__ __forceinline__ void hold(Step (&held)[Steps], const Chain& chain) const {
    constexpr int step_fragments = MmaArguments::step_fragments;
    const Fragment* weights =
        arguments_.fragments + (first_step_of(chain) * step_fragments + lane());
    const int* offsets =
        arguments_.offsets + (chain.first_step * MmaTiling::step_terms + lane() % 4);
#pragma unroll
    for (int step = 0; step < Steps; ++step, weights += step_fragments) {
      held[step] = {};
      if (step * MmaTiling::step_terms >= chain.terms) continue;
      held[step] = {load_fragment(weights), load_fragment(weights + warp_size),
                    __ldg(offsets + step * MmaTiling::step_terms)};
    }
  }

  template <int Steps>
  __device__ __forceinline__ void multiply(Totals& totals, const Chain& chain, TileScale scale,
                                           const Step (&held)[Steps]) const {
    if (!scale.splits()) return multiply_whole(totals, chain, first_step_of(chain));
#pragma unroll
    for (int pair = 0; pair < tiles; pair += 2) {
      PairSums sums;
#pragma unroll
      for (const Step& step : held) multiply_pair(sums, chain.tile, step, pair);
      join(totals, sums, pair);
    }
  }

 private:
  /// Of two instructions' columns, which gives the tensor cores independent work.
  struct PairSums {
    float leading[2][4] = {};
    float corrections[2][4] = {};
  };

  [[nodiscard]] __device__ __forceinline__ std::int64_t first_step_of(const Chain& chain) const {
    return stride_times(chain.weight_stage, arguments_.tiling.stage_steps) + chain.first_step;
  }

  __device__ __forceinline__ void multiply_pair(PairSums& sums, const float4* tile,
                                                const Step& step, int pair) const {
    const char* const terms = reinterpret_cast<const char*>(tile) + step.offset;
    const uint4 a = *reinterpret_cast<const uint4*>(terms + entries_[pair]);
    const uint4 b = *reinterpret_cast<const uint4*>(terms + entries_[pair + 1]);
    mma(sums.corrections[0], step.hi, a.z, a.w);
    mma(sums.corrections[1], step.hi, b.z, b.w);
    mma(sums.leading[0], step.hi, a.x, a.y);
    mma(sums.leading[1], step.hi, b.x, b.y);
    mma(sums.corrections[0], step.lo, a.x, a.y);
    mma(sums.corrections[1], step.lo, b.x, b.y);
  }

  __device__ __forceinline__ static void join(Totals& totals, const PairSums& sums, int pair) {
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      totals[i / 2 % 2][2 * (pair + i / 4) + i % 2] =
          sums.leading[i / 4][i % 4] + sums.corrections[i / 4][i % 4] * lo_factor;
    }
  }

  __device__ __forceinline__ void multiply_split(Totals& totals, const Chain& chain,
                                                 std::int64_t first_step) const {
    constexpr int step_fragments = MmaArguments::step_fragments;
    const Fragment* weights = arguments_.fragments + (first_step * step_fragments + lane());
    const int* offset =
        arguments_.offsets + (chain.first_step * MmaTiling::step_terms + lane() % 4);
    const auto load_step = [&](int ahead) {
      return Step{load_fragment(weights + ahead * step_fragments),
                  load_fragment(weights + ahead * step_fragments + warp_size),
                  __ldg(offset + ahead * MmaTiling::step_terms)};
    };
    PairSums sums[tiles / 2];
    const auto multiply = [&](const Step& step) {
#pragma unroll
      for (int pair = 0; pair < tiles; pair += 2)
        multiply_pair(sums[pair / 2], chain.tile, step, pair);
    };
    // Each step's weights load while the step before it runs.
    const int steps = divide_up(chain.terms, MmaTiling::step_terms);
    Step current = load_step(steps % 2);
    if (steps % 2 != 0) {
      multiply(load_step(0));
      weights += step_fragments;
      offset += MmaTiling::step_terms;
    }
#pragma unroll 1
    for (int pairs = steps / 2; pairs > 0; --pairs) {
      const Step next = load_step(1);
      multiply(current);
      current = load_step(2);
      multiply(next);
      weights += 2 * step_fragments;
      offset += 2 * MmaTiling::step_terms;
    }
#pragma unroll
    for (int pair = 0; pair < tiles; pair += 2) join(totals, sums[pair / 2], pair);
  }

  /// In float32, for a tile that cannot be split.
  __device__ __forceinline__ void multiply_whole(Totals& totals, const Chain& chain,
                                                 std::int64_t first_step) const {
    const float* weights =
        arguments_.floats + (first_step * MmaArguments::step_floats + lane() / 4);
    const int* offsets = arguments_.offsets + chain.first_step * MmaTiling::step_terms;
    update_each(totals, [](float, int) { return 0.0F; });
#pragma unroll 1
    for (int term = 0; term < chain.terms; ++term, weights += MmaArguments::term_floats) {
      const char* const terms = reinterpret_cast<const char*>(chain.tile) + offsets[term];
      float by[2][MmaTiling::entry_channels];
#pragma unroll
      for (int i = 0; i < 8; ++i) by[i % 2][i / 2] = weights[8 * i];
#pragma unroll
      for (int i = 0; i < 2 * tiles; ++i) {
        // The lane that loads this cell for the tensor cores knows where it lies.
        const int entry = __shfl_sync(~0U, entries_[i / 2], lane() % 4 * 8 + i % 2 * 4);
        const float4 x = *reinterpret_cast<const float4*>(terms + entry);
#pragma unroll
        for (int half = 0; half < 2; ++half) {
          const auto& [a, b, c, d] = by[half];
          totals[half][i] += a * x.x + b * x.y + c * x.z + d * x.w;
        }
      }
    }
  }

  const MmaArguments& arguments_;
  unsigned thread_;
  int entries_[tiles];  ///< in bytes, of the cells that this lane loads
};

}  // namespace voxfuse::detail::cuda
