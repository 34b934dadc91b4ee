// A warp's products in the thin engine: 16 channels of a column of 16 voxels, plane by plane.
// Weights stay in registers. Each input plane is loaded once, and goes into three output planes.
#pragma once

#include <cstdint>

#include "cuda/split/tile.hpp"
#include "cuda/thin/arguments.hpp"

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

  /// In float32, from a tile of whole values.
  __device__ __forceinline__ void multiply_whole(const uint2* tile, Values& values) const {
    constexpr int entry_pitch = ThinTiling::max_entries;
    const int terms = arguments_.tiling.terms;
    const auto* weights = reinterpret_cast<const float2*>(arguments_.tables.floats) +
                          stride_times(block_, terms * depth * 8) + lane() / 4;
    int firsts[2];
#pragma unroll
    for (int pair = 0; pair < 2; ++pair) {
      // The first term of the first lane in a quad has no offset.
      const int entry = __shfl_sync(~0U, addresses_[0], (lane() % 4 * 2 + pair) * 4) / entry_bytes;
      firsts[pair] = entry + (Rounds ? entry / entry_pitch * entry_pitch : 0);
    }
    for (auto& row : values) {
      for (float& value : row) value = 0;
    }
#pragma unroll 1
    for (int term = 0; term < terms; ++term, weights += depth * 8) {
      const int offset = arguments_.tables.term_offsets[term];
      const float2 by[depth] = {weights[0], weights[8], weights[16]};
#pragma unroll
      for (int voxel = 0; voxel < 4; ++voxel) {
        const int entry = firsts[voxel / 2] + offset + voxel % 2;
        float inputs[planes + 2];
#pragma unroll
        for (int i = 0; i < planes + 2; i += 2) {
          const uint2 two = tile[max(entry + (i / 2 - 1) * entry_pitch, 0)];
          inputs[i] = __uint_as_float(two.x);
          inputs[i + 1] = __uint_as_float(two.y);
        }
#pragma unroll
        for (int i = 0; i < planes * depth; ++i) {
          values[0][i / depth * 4 + voxel] += by[i % depth].x * inputs[i / depth + i % depth];
          values[1][i / depth * 4 + voxel] += by[i % depth].y * inputs[i / depth + i % depth];
        }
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
