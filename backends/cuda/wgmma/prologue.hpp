// The wgmma engine's copy of a `Prologue`. Every item reads eight entries, which scratch can hand
// to a whole warp at once:
//
//   [ 8 entries of zeros, for the padding | one for each input channel of the team's group ]
#pragma once

#include <cstdint>

#include "cuda/wgmma/arguments.hpp"
#include "kernel/storage.hpp"

namespace voxfuse::detail::cuda {

/// A barrier must follow.
__device__ __forceinline__ void copy_prologue(const WgmmaArguments& arguments,
                                              const TeamWork& work) {
  const WgmmaTiling& tiling = arguments.tiling;
  const Affine<float>* const row =
      arguments.input.prologue.at(work.place().sample, work.place().group * tiling.in_channels);
#pragma unroll 1
  for (int i = work.thread; i < line_slots + tiling.in_channels; i += gpu_team_size) {
    work.at<Affine<float>>(tiling.prologue_start)[i] =
        i < line_slots ? Affine<float>{} : row[i - line_slots];
  }
}

/// Where in scratch the entries for one item of a line begin, in bytes.
__device__ __forceinline__ int entries_start(const WgmmaTiling& tiling, const TeamWork& work,
                                             int line, bool exists) {
  const int channel = work.at<SlotEntry>(tiling.slots_start)[line].channel;
  constexpr int entry_bytes = sizeof(Affine<float>);
  return tiling.prologue_start + (exists ? (line_slots + channel) * entry_bytes : 0);
}

/// To eight floats, or to four pairs of halves.
template <bool AreHalves>
__device__ __forceinline__ void apply_entries(std::uint32_t (&bits)[line_slots],
                                              const Affine<float>* entries) {
#pragma unroll
  for (int i = 0; i < line_slots; i += 2) {
    float first = __uint_as_float(bits[i]);
    float second = __uint_as_float(bits[i + 1]);
    if (AreHalves) widen_pair<M, Float16>(bits[i / 2], first, second);
    first = after_prologue(first, read_whole(entries[i]));
    second = after_prologue(second, read_whole(entries[i + 1]));
    if (AreHalves) {
      bits[i / 2] = narrow_pair<M, Float16>(first, second);
    } else {
      bits[i] = __float_as_uint(first);
      bits[i + 1] = __float_as_uint(second);
    }
  }
}

}  // namespace voxfuse::detail::cuda
