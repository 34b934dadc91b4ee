// A row of a depthwise kernel, slid along w, is a product with a band matrix:
//
//   16 rows x 16 inputs   times   | a       |   gives   16 rows x 8 outputs
//                                 | b a     |
//                                 | c b a   |
//                                 |   c b . |
//
// Each input plane goes into `Size` output planes, whose sums stay in registers, as do the bands.
#pragma once

#include <cstdint>

#include "cuda/banded/staging.hpp"

namespace voxfuse::detail::cuda {

/// Lane (g, t) has the rows g and g + 8 of the square, and its columns 2t, 2t + 1, 2t + 8, 2t + 9.
using BandedValues = float[2][4];

template <int Size, bool Rounds>
class BandedProducts {
 public:
  using Scratch = BandedScratch<Size>;

  __device__ __forceinline__ BandedProducts(const BandedTables& tables, int channel)
      : tables_(tables), channel_(channel) {
    constexpr int words = BandedTiling::row_words;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const auto word = static_cast<unsigned>(8 * half + lane() % 4 * 2 - lane() / 4 + 1);
      const std::uint32_t* const first =
          tables.words + stride_times(channel, Size * Size * 2 * words) + min(word, words - 1U);
#pragma unroll
      for (int row = 0; row < Size * Size; ++row) {
#pragma unroll
        for (int part = 0; part < parts; ++part)
          bands_[row / Size][row % Size][part][half] = first[(2 * row + part) * words];
      }
    }
  }

  __device__ __forceinline__ void clear() {
    for (Sums& sums : open_) sums = {};
  }

  /// Brings the open sums to another unit.
  __device__ __forceinline__ void rescale(float factor) {
#pragma unroll
    for (Sums& sums : open_) {
#pragma unroll
      for (int i = 0; i < 8 * parts; ++i) sums.at[i / 8][i / 4 % 2][i % 4] *= factor;
    }
  }

  /// Adds the staged plane, and gives the output plane that it completes.
  __device__ __forceinline__ void next(const Scratch& scratch, bool splits, BandedValues& values) {
    Sums done;
    splits ? multiply(scratch, done) : multiply_whole(scratch, done);
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const float leading = done.at[0][i / 4][i % 4];
      values[i / 2 % 2][i / 4 * 2 + i % 2] =
          Rounds ? leading : leading + done.at[parts - 1][i / 4][i % 4] * lo_factor;
    }
  }

 private:
  static constexpr int parts = Rounds ? 1 : 2;

  struct Sums {
    float at[parts][2][4];  ///< [leading, corrections][eight of columns]
  };

  /// The sums that a plane of the kernel adds to.
  __device__ __forceinline__ Sums& sums_of(int plane, Sums& done) {
    return plane == Size - 1 ? done : open_[plane % (Size - 1)];
  }

  __device__ __forceinline__ void move_up(Sums& done) {
#pragma unroll
    for (int plane = Size - 1; plane > 0; --plane) sums_of(plane, done) = open_[plane - 1];
    open_[0] = {};
  }

  __device__ __forceinline__ void multiply(const Scratch& scratch, Sums& done) {
    move_up(done);
    const std::uint32_t first = shared_address(&scratch.halves[0][lane() % 16][lane() / 16 * 4]);
#pragma unroll
    for (int i = 0; i < 2 * Size; ++i) {
      const int row = i / 2;
      const int eight = i % 2;
      Fragment inputs[parts];
#pragma unroll
      for (int part = 0; part < parts; ++part) {
        inputs[part] = load_matrix(first + part * sizeof(scratch.halves[0]) +
                                   row * sizeof(scratch.halves[0][0]) + 16 * eight);
      }
#pragma unroll
      for (int product = 0; product < 2 * parts - 1; ++product) {
#pragma unroll
        for (int plane = Size - 1; plane >= 0; --plane) {
          const auto& band = bands_[plane][row][product / 2];
          mma(sums_of(plane, done).at[lesser(product, 1)][eight], inputs[product % 2], band[0],
              band[1]);
        }
      }
    }
  }

  /// In float32, from a plane of whole values.
  __device__ __forceinline__ void multiply_whole(const Scratch& scratch, Sums& done) {
    move_up(done);
    const float* weights = tables_.floats + stride_times(opaque(channel_), Size * Size * Size);
    const float* const first = &scratch.whole[lane() / 4][lane() % 4 * 2];
    constexpr int pitch = 2 * Scratch::row_pairs;
#pragma unroll 1
    for (int row = 0; row < Size; ++row) {
      float inputs[4][Size + 1];  // [eight of columns][eight of rows]
#pragma unroll
      for (int i = 0; i < 4 * (Size + 1); i += 2) {
        const int part = i / (Size + 1);
        const int column = i % (Size + 1);
        const float2 pair = *reinterpret_cast<const float2*>(first + (row + part % 2 * 8) * pitch +
                                                             part / 2 * 8 + column);
        inputs[part][column] = pair.x;
        inputs[part][column + 1] = pair.y;
      }
#pragma unroll
      for (int tap = 0; tap < Size * Size; ++tap) {
        const float weight = weights[(tap / Size * Size + row) * Size + tap % Size];
#pragma unroll
        for (int i = 0; i < 8; ++i)
          sums_of(tap / Size, done).at[0][i / 4][i % 4] +=
              weight * inputs[i / 2][tap % Size + i % 2];
      }
    }
  }

  const BandedTables& tables_;
  int channel_;
  std::uint32_t bands_[Size][Size][parts][2];
  Sums open_[Size - 1];  ///< by the input planes that they have, less one
};

}  // namespace voxfuse::detail::cuda
