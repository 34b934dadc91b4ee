// Multiplies in float32 what the wgmma engine cannot split: a tile, or the steps that hold strays.
#pragma once

#include <cstdint>

#include "cuda/wgmma/arguments.hpp"
#include "cuda/wgmma/steps.hpp"
#include "kernel/storage.hpp"

namespace voxfuse::detail::cuda {

/// Some steps of one stage.
struct WholeRange {
  int block;
  int stage;
  int first;  ///< within the stage
  int end;
  /// If it splits, the sums are in the unit of the scaled weights and tile.
  TileScale scale;
};

/// The weight at one slot of one of a thread's rows, or -0 if it is no tap. One from a whole step
/// is not scaled.
__device__ __forceinline__ float whole_weight(const Fragment* step, std::int64_t hi_to_lo,
                                              const TeamWork& work, int slot, int half,
                                              bool is_whole_step) {
  const Fragment* const holder = step + (work.thread & ~3) + slot % line_slots / 2;
  const auto part = [&](const Fragment* fragment) {
    return static_cast<std::uint16_t>(fragment->pairs[slot / line_slots * 2 + half] >>
                                      (slot % 2 * 16));
  };
  const std::uint16_t hi = part(holder);
  const std::uint16_t lo = part(holder + hi_to_lo);
  if (is_whole_step) return __uint_as_float(std::uint32_t{hi} << 16U | lo);
  if (hi == WgmmaTables::absent) return -0.0F;
  return M::widen(same_bits<Float16>(hi)) + M::widen(same_bits<Float16>(lo)) * lo_factor;
}

/// Adds the products of some steps in float32, with the input read from memory.
template <int StepFragments, int Count>
__device__ __forceinline__ void multiply_whole(float (&sums)[2][Count],
                                               const WgmmaArguments& arguments,
                                               const TeamWork& work, const WholeRange& range) {
  const int thread = work.thread;
  const WgmmaTiling& tiling = arguments.tiling;
  const WgmmaTables& tables = arguments.tables;
  const TensorRef& tensor = arguments.input.tensor;
  const StageEntry entry = work.stage(range.block + range.stage);
  const Fragment* const weights =
      tables.fragments +
      (stride_times(work.place().group, tables.group_steps) + entry.first_step) * StepFragments;
  const std::int64_t hi_to_lo = StepFragments > gpu_team_size ? gpu_team_size : tables.hi_to_lo;
  const float2 scales = row_scales(arguments, work, range.block);
  const float input_factor = range.scale.splits() ? range.scale.factor : 1;
#pragma unroll 1
  for (int slot = range.first * 2 * line_slots; slot < range.end * 2 * line_slots; ++slot) {
    const Fragment* const step = weights + slot / (2 * line_slots) * StepFragments;
    const bool is_whole_step = slot / (2 * line_slots) >= entry.steps;
    const auto weight_of = [&](int half, float inverse_scale) {
      const float weight =
          whole_weight(step, hi_to_lo, work, slot % (2 * line_slots), half, is_whole_step);
      // The reciprocal of a power of two is exact.
      if (range.scale.splits()) return weight * M::inverse(inverse_scale);
      return is_whole_step ? weight : weight * inverse_scale;
    };
    const float by[2] = {weight_of(0, scales.x), weight_of(1, scales.y)};
    const bool is_tap[2] = {__float_as_uint(by[0]) != WgmmaTables::absent << 16U,
                            __float_as_uint(by[1]) != WgmmaTables::absent << 16U};
    if (__all_sync(~0U, !is_tap[0] && !is_tap[1])) continue;
    const std::uint32_t word =
        work.at<std::uint32_t>(tiling.terms_start)[entry.first_word + slot / (2 * line_slots)];
    const Division term = tiling.positions(
        static_cast<int>((word & 0xffffU) + slot / line_slots % 2 * (word >> 16U)));
    const int line = range.stage * tiling.stage_lines + term.quotient;
    const bool is_narrow = tiling.rows.narrow;
    const SlotSource source = work.at<SlotSource>(
        tiling.sources_start)[is_narrow ? line * line_slots + slot % line_slots : line];
    const int* const offsets = work.at<const int>(source.offsets) + term.remainder + thread % 4 * 2;
    const bool is_native = tensor.storage == Storage::native;
    const int bytes = is_narrow ? source.stride : (is_native ? 4 : 2);
    const char* const first =
        moved(source.first, source.stride, is_narrow ? 0 : slot % line_slots * bytes);
    for_each_sum<4 * Count>(tiling, [&](int i) {
      const int offset = offsets[i / 2 * 8 + i % 2];
      const bool exists = (offset | source.stride) >= 0;
      const void* const address = moved(first, offset, bytes);
      std::uint32_t bits = 0;
      load_if(exists && is_native, static_cast<const std::uint32_t*>(address), bits);
      load_if(exists && !is_native, static_cast<const std::uint16_t*>(address), bits);
      const float stored = tensor.storage == Storage::float16
                               ? M::widen(same_bits<Float16>(static_cast<std::uint16_t>(bits)))
                               : __uint_as_float(bits << (is_native ? 0 : 16));
      const float x = stored * input_factor;
      sums[0][i] += by[0] * (is_tap[0] ? x : 0);
      sums[1][i] += by[1] * (is_tap[1] ? x : 0);
    });
  }
}

/// The same in short sums that each start from zero, as the roundings of a long one add up.
template <int StepFragments, class Total, int Count>
__device__ __forceinline__ void add_whole_chains(Total (&totals)[2][Count],
                                                 const WgmmaArguments& arguments,
                                                 const TeamWork& work, WholeRange range) {
#pragma unroll 1
  for (const int end = range.end; range.first < end; range.first = range.end) {
    range.end = min(range.first + WgmmaTiling::max_chain_steps, end);
    float sums[2][Count] = {};
    multiply_whole<StepFragments>(sums, arguments, work, range);
#pragma unroll
    for (int i = 0; i < 2 * Count; ++i)
      totals[i % 2][i / 2] = totals[i % 2][i / 2] + sums[i % 2][i / 2];
  }
}

}  // namespace voxfuse::detail::cuda
