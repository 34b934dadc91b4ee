// Multiplies a tile of the wgmma engine that cannot be split, in float32.
#pragma once

#include <cstdint>

#include "cuda/wgmma_prologue.hpp"
#include "cuda/wgmma_steps.hpp"
#include "kernel/storage.hpp"

namespace voxfuse::detail::cuda {

/// The weight at one slot of one of a thread's rows, or -0 if it is no tap.
__device__ __forceinline__ float whole_weight(const Fragment* step, std::int64_t hi_to_lo,
                                              const TeamWork& work, int slot, int half,
                                              float inverse_scale) {
  const Fragment* const holder = step + (work.thread & ~3) + slot % line_slots / 2;
  const auto part = [&](const Fragment* fragment) {
    return static_cast<std::uint16_t>(fragment->pairs[slot / line_slots * 2 + half] >>
                                      (slot % 2 * 16));
  };
  const std::uint16_t hi = part(holder);
  const std::uint16_t lo = hi_to_lo > 0 ? part(holder + hi_to_lo) : 0;
  if (!work.job().allowed.splits()) return __uint_as_float(std::uint32_t{hi} << 16U | lo);
  if (hi == WgmmaTables::absent) return -0.0F;
  return (M::widen(same_bits<Float16>(hi)) + M::widen(same_bits<Float16>(lo)) * lo_factor) *
         inverse_scale;
}

/// Adds the products of some steps in float32, with the input read from memory.
template <int StepFragments, bool HasPrologue, int Count>
__device__ __forceinline__ void multiply_whole(float (&sums)[2][Count],
                                               const WgmmaArguments& arguments,
                                               const TeamWork& work, int block, int stage,
                                               const StageEntry& range) {
  const int thread = work.thread;
  const WgmmaTiling& tiling = arguments.tiling;
  const WgmmaTables& tables = arguments.tables;
  const TensorRef& tensor = arguments.input.tensor;
  const Fragment* const weights =
      tables.fragments +
      (stride_times(work.place().group, tables.group_steps) + range.first_step) * StepFragments;
  const std::int64_t hi_to_lo = StepFragments > gpu_team_size ? gpu_team_size : tables.hi_to_lo;
  const float2 scales = row_scales(arguments, work, block);
#pragma unroll 1
  for (int slot = 0; slot < range.steps * 2 * line_slots; ++slot) {
    const Fragment* const step = weights + slot / (2 * line_slots) * StepFragments;
    const float by[2] = {whole_weight(step, hi_to_lo, work, slot % (2 * line_slots), 0, scales.x),
                         whole_weight(step, hi_to_lo, work, slot % (2 * line_slots), 1, scales.y)};
    const bool is_tap[2] = {__float_as_uint(by[0]) != WgmmaTables::absent << 16U,
                            __float_as_uint(by[1]) != WgmmaTables::absent << 16U};
    if (__all_sync(~0U, !is_tap[0] && !is_tap[1])) continue;
    const std::uint32_t word =
        work.at<std::uint32_t>(tiling.terms_start)[range.first_word + slot / (2 * line_slots)];
    const Division term = tiling.positions(
        static_cast<int>((word & 0xffffU) + slot / line_slots % 2 * (word >> 16U)));
    const int line = stage * tiling.stage_lines + term.quotient;
    const bool is_narrow = tiling.rows.narrow;
    const SlotSource source = work.at<SlotSource>(
        tiling.sources_start)[is_narrow ? line * line_slots + slot % line_slots : line];
    const int* const offsets = work.at<const int>(source.offsets) + term.remainder + thread % 4 * 2;
    const bool is_native = tensor.storage == Storage::native;
    const int bytes = is_narrow ? source.stride : (is_native ? 4 : 2);
    const char* const first =
        moved(source.first, source.stride, is_narrow ? 0 : slot % line_slots * bytes);
    Affine<float> prologue{0, 1, 0, 1};
    if constexpr (HasPrologue) {
      const int start = entries_start(tiling, work, line, source.stride >= 0);
      prologue = work.at<Affine<float>>(start)[slot % line_slots];
    }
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
      const float x = HasPrologue && exists ? after_prologue(stored, prologue) : stored;
      sums[0][i] += by[0] * (is_tap[0] ? x : 0);
      sums[1][i] += by[1] * (is_tap[1] ? x : 0);
    });
  }
}

}  // namespace voxfuse::detail::cuda
