// Stages the thin engine's tile. An entry of eight bytes holds one position of one channel in
// several planes, so that one load serves them all:
//
//   split     2 planes as (hi, lo)
//   rounded   4 planes as hi
//   whole     2 planes as floats, if the tile cannot be split
#pragma once

#include <cstdint>

#include "cuda/split/tile.hpp"
#include "cuda/thin/arguments.hpp"
#include "kernel/storage.hpp"

namespace voxfuse::detail::cuda {

/// One thread's share of the tile.
class ThinStaging {
 public:
  /// Starts the loads.
  __device__ __forceinline__ ThinStaging(const ThinArguments& arguments, const ThinBox& box,
                                         int thread)
      : arguments_(arguments), thread_(thread) {
    const Storage storage = arguments.input.tensor.storage;
    if (storage == Storage::native) {
      load<std::uint32_t>(box);
      return;
    }
    load<std::uint16_t>(box);
    storage == Storage::float16 ? widen<Float16>() : widen<BFloat16>();
  }

  /// Call with the whole team; ends with a barrier.
  template <bool Rounds, class Team>
  __device__ __forceinline__ TileScale write(const Team& team, Magnitudes* by_warp,
                                             uint2* tile) const {
    const ExponentRange allowed = *arguments_.tables.input_exponents;
    Magnitudes own;
    for_each_entry([&](int entry) {
#pragma unroll
      for (int plane = 0; plane < planes; ++plane) own.include(value(entry, plane));
    });
    const TileScale scale = team_scale(team, own, by_warp, allowed);
    if (!scale.splits()) {
      write_words<1>(tile, [&](int entry, int plane) {
        // Adding zero makes any NaN one that stays a NaN in TF32.
        const float x = __fadd_rn(value(entry, plane), 0);
        return __float_as_uint(Rounds ? nearest_tf32(x) : x);
      });
    } else if (Rounds) {
      write_words<2>(tile, [&](int entry, int plane) {
        return narrow_pair<M, Float16>(value(entry, plane) * scale.factor,
                                       value(entry, plane + 1) * scale.factor);
      });
    } else {
      write_words<1>(tile, [&](int entry, int plane) {
        const float x = value(entry, plane) * scale.factor;
        const float hi = M::widen(narrow<M, Float16>(x));
        return narrow_pair<M, Float16>(x, (x - hi) * (1 << lo_shift));
      });
    }
    M::barrier(team);
    return scale;
  }

 private:
  static constexpr int planes = ThinTiling::tile_planes;
  static constexpr int own_entries = ThinTiling::thread_entries;

  [[nodiscard]] __device__ __forceinline__ float value(int entry, int plane) const {
    return __uint_as_float(bits_[entry][plane]);
  }

  template <class Body>
  __device__ __forceinline__ void for_each_entry(const Body& body) const {
#pragma unroll
    for (int entry = 0; entry < own_entries; ++entry) {
      if (entry > 0 && entry * gpu_team_size >= arguments_.tiling.entries) break;
      body(entry);
    }
  }

  template <class Word>
  __device__ __forceinline__ void load(const ThinBox& box) {
    const ThinTiling& tiling = arguments_.tiling;
    const Loader& input = arguments_.input;
    const Word* first[own_entries];
    bool exists[own_entries];
#pragma unroll
    for (int entry = 0; entry < own_entries; ++entry) {
      const Index3 cell = tiling.tile.cell(entry * gpu_team_size + thread_);
      const std::int64_t offset = input.offset_in_plane(box.origin.h + tiling.first_tap.h + cell.h,
                                                        box.origin.w + tiling.first_tap.w + cell.w);
      exists[entry] = offset >= 0 && cell.d < tiling.in_channels;
      first[entry] =
          input.tensor.at<const Word>(box.sample, box.group * tiling.in_channels + cell.d) + offset;
    }
    const int lane_plane = lane() < box.extents.d + ThinTiling::kernel_planes - 1
                               ? input.source_plane(box.origin.d + tiling.first_tap.d + lane())
                               : in_zero_padding;
    const auto plane_bytes = static_cast<int>(input.tensor.d * sizeof(Word));
#pragma unroll
    for (int plane = 0; plane < planes; ++plane) {
      const int source = __shfl_sync(~0U, lane_plane, plane);
#pragma unroll
      for (int entry = 0; entry < own_entries; ++entry) {
        load_if(exists[entry] && source >= 0, moved(first[entry], source, plane_bytes),
                bits_[entry][plane]);
      }
    }
  }

  template <class Element>
  __device__ __forceinline__ void widen() {
    for_each_entry([&](int entry) {
#pragma unroll
      for (std::uint32_t& bits : bits_[entry])
        bits = __float_as_uint(M::widen(same_bits<Element>(static_cast<std::uint16_t>(bits))));
    });
  }

  /// `word_of(entry, plane)` takes `WordPlanes` planes.
  template <int WordPlanes, class WordOf>
  __device__ __forceinline__ void write_words(uint2* tile, const WordOf& word_of) const {
    for_each_entry([&](int entry) {
#pragma unroll
      for (int plane = 0; plane < planes; plane += 2 * WordPlanes) {
        tile[plane / (2 * WordPlanes) * ThinTiling::max_entries + entry * gpu_team_size + thread_] =
            {word_of(entry, plane), word_of(entry, plane + WordPlanes)};
      }
    });
  }

  const ThinArguments& arguments_;
  int thread_;
  std::uint32_t bits_[own_entries][planes] = {};
};

}  // namespace voxfuse::detail::cuda
