// A warp's products in the thin engine: 16 channels of a column of 16 voxels, plane by plane.
// Weights stay in registers. Each input plane is loaded once, and goes into three output planes.
#pragma once

#include <cstdint>

#include "cuda/split/tile.hpp"
#include "cuda/thin/arguments.hpp"
#include "kernel/summary.hpp"

namespace voxfuse::detail::cuda {

/// Of two channels, four voxels in each of the planes that an entry of the tile holds.
template <bool Rounds>
using ThinValues = float[2][Rounds ? 16 : 8];

/// The first and the last two planes of a tile go into fewer than three planes of the box.
enum class Stretch { first, middle, last };

template <int Eights, bool Rounds>
class ThinProducts {
 public:
  static constexpr int planes = Rounds ? 4 : 2;
  using Values = ThinValues<Rounds>;

  __device__ __forceinline__ ThinProducts(const ThinArguments& arguments, int block)
      : arguments_(arguments), block_(block) {
    const Fragment* const first =
        arguments.tables.fragments + stride_times(block, depth * steps * 2 * warp_size) + lane();
#pragma unroll
    for (int i = 0; i < depth * steps; ++i) {
#pragma unroll
      for (int part = 0; part < parts; ++part)
        weights_[i / steps][i % steps][part] = load_fragment(first + (2 * i + part) * warp_size);
    }
  }

  /// `entry` is where the pair of voxels with the number of the lane's quad begins in the tile.
  __device__ __forceinline__ void start_column(int entry) {
    const int* const own = arguments_.tables.term_offsets + lane() % 4 * 2;
#pragma unroll
    for (int i = 0; i < 2 * Eights; ++i)
      addresses_[i] = (entry + own[i / 2 * 8 + i % 2]) * entry_bytes;
    if constexpr (Rounds) {
      for (Sums& sums : open_[0]) sums = {};
      for (Sums& sums : open_[1]) sums = {};
    }
  }

  /// Takes the next planes of input, and gives the sums that they complete, which lag by two.
  template <Stretch Where>
  __device__ __forceinline__ void next(const uint2* tile, bool splits, Values& values) {
    if (splits) {
#pragma unroll
      for (int voxel = 0; voxel < 2; ++voxel) multiply<Where>(tile, voxel, values);
    } else if (Where != Stretch::first) {
      multiply_whole(tile, values);
    }
#pragma unroll
    for (int& address : addresses_) address += ThinTiling::max_entries * entry_bytes;
  }

 private:
  static constexpr int depth = ThinTiling::kernel_planes;
  static constexpr int steps = divide_up(Eights, 2);
  static constexpr int entry_bytes = sizeof(uint2);
  static constexpr int parts = Rounds ? 1 : 2;

  /// The leading products and the corrections.
  struct Sums {
    float part[parts][4];
  };
  using Inputs = std::uint32_t[parts][Eights];

  /// For the first or the second voxel of each pair.
  template <Stretch Where>
  __device__ __forceinline__ void multiply(const uint2* tile, int voxel, Values& values) {
    uint2 words[2 * Eights];
#pragma unroll
    for (int i = 0; i < 2 * Eights; ++i)
      words[i] = reinterpret_cast<const uint2*>(reinterpret_cast<const char*>(tile) +
                                                addresses_[i])[voxel];
#pragma unroll
    for (int plane = 0; plane < planes; ++plane) {
      const auto word = [&](int i) { return plane < planes / 2 ? words[i].x : words[i].y; };
      Inputs inputs;
#pragma unroll
      for (int i = 0; i < parts * Eights; ++i) {
        const bool takes_upper = Rounds ? plane % 2 == 1 : i >= Eights;
        inputs[i / Eights][i % Eights] = __byte_perm(word(i % Eights * 2), word(i % Eights * 2 + 1),
                                                     takes_upper ? 0x7632 : 0x5410);
      }
      const auto is_needed = [&](int tap) {
        if (Where == Stretch::first) return tap <= plane;
        return Where == Stretch::middle || tap > plane - (planes - 2);
      };
      const Sums done = is_needed(2) ? added(open_[1][voxel], 2, inputs) : Sums{};
      if (is_needed(1)) open_[1][voxel] = added(open_[0][voxel], 1, inputs);
      if (is_needed(0)) open_[0][voxel] = added({}, 0, inputs);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        values[i / 2][4 * plane + i % 2 * 2 + voxel] =
            Rounds ? done.part[0][i] : done.part[0][i] + done.part[parts - 1][i] * lo_factor;
      }
    }
  }

  [[nodiscard]] __device__ __forceinline__ Sums added(Sums sums, int plane,
                                                      const Inputs& inputs) const {
#pragma unroll
    for (int step = 0; step < steps; ++step) {
      const auto product = [&](int weight_part, int input_part) {
        float(&target)[4] = sums.part[weight_part + input_part];
        const Fragment& weights = weights_[plane][step][weight_part];
        const std::uint32_t* const pairs = inputs[input_part] + 2 * step;
        2 * step + 1 < Eights ? mma(target, weights, pairs[0], pairs[1])
                              : mma_left(target, weights, pairs[0]);
      };
      if constexpr (!Rounds) product(1, 0);
      product(0, 0);
      if constexpr (!Rounds) product(0, 1);
    }
    return sums;
  }

  /// With TF32 products, which need no scale, from a tile of whole values.
  __device__ __forceinline__ void multiply_whole(const uint2* tile, Values& values) {
    constexpr int entry_pitch = ThinTiling::max_entries;
    const int first_term = lane() % 4 * 2;
    const int* const offsets = arguments_.tables.term_offsets + first_term;
    const int entry = addresses_[0] / entry_bytes - offsets[0];
    const int first = entry + (Rounds ? entry / entry_pitch * entry_pitch : 0);
    const Fragment* weights =
        arguments_.tables.wide + stride_times(block_, Eights * depth * 2 * warp_size) + lane();
    Sums sums[planes][2] = {};
#pragma unroll 1
    for (int term = 0; term < 8 * Eights; term += 8, weights += depth * 2 * warp_size) {
      Fragment by[depth][parts];
#pragma unroll
      for (int i = 0; i < depth * parts; ++i)
        by[i / parts][i % parts] = load_fragment(weights + (i / parts * 2 + i % parts) * warp_size);
      const int2 own = *reinterpret_cast<const int2*>(offsets + term);
      // An infinite input must not meet the zero weight of an unused slot.
      const int left = arguments_.tiling.terms - term - first_term;
#pragma unroll
      for (int i = 0; i < planes + 2; ++i) {
        const int voxel = i % 2;
        const uint2* const row = tile + max(first + (i / 2 - 1) * entry_pitch, 0) + voxel;
        const uint2 even = left > 0 ? row[own.x] : uint2{};
        const uint2 odd = left > 1 ? row[own.y] : uint2{};
        add_whole(sums, voxel, i / 2 * 2, by, even.x, odd.x);
        add_whole(sums, voxel, i / 2 * 2 + 1, by, even.y, odd.y);
      }
    }
#pragma unroll
    for (int i = 0; i < 8 * planes; ++i) {
      const Sums& done = sums[i / 8][i / 4 % 2];
      const float leading = done.part[0][i % 4];
      values[i / 2 % 2][i / 8 * 4 + i % 2 * 2 + i / 4 % 2] =
          Rounds ? leading : join_wide(leading, done.part[parts - 1][i % 4]);
    }
    for (Sums& open : open_[0]) open = {};  // which frees their registers meanwhile
    for (Sums& open : open_[1]) open = {};
  }

  /// Two terms of an input plane, which counts from two before the first.
  __device__ __forceinline__ static void add_whole(Sums (&sums)[planes][2], int voxel, int plane,
                                                   const Fragment (&by)[depth][parts],
                                                   std::uint32_t even, std::uint32_t odd) {
#pragma unroll
    for (int tap = 0; tap < depth; ++tap) {
      if (plane < tap || plane - tap >= planes) continue;
      Sums& target = sums[plane - tap][voxel];
      mma_tf32(target.part[0], by[tap][0], even, odd);
      if constexpr (!Rounds) {
        mma_tf32(target.part[1], by[tap][1], lowered(even), lowered(odd));
        mma_tf32(target.part[1], by[tap][0], wide_lo_of(even), wide_lo_of(odd));
      }
    }
  }

  const ThinArguments& arguments_;
  int block_;
  Fragment weights_[depth][steps][parts];

  int addresses_[2 * Eights];  ///< of the entries that the lane loads next, within the tile
  Sums open_[2][2];            ///< [input planes that it has, less one][voxel of the pair]
};

}  // namespace voxfuse::detail::cuda
