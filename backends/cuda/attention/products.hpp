// A warp's two products of attention, for 16 queries and a tile of 64 keys in scratch.
#pragma once

#include "cuda/machine.hpp"
#include "cuda/ptx/instructions.hpp"
#include "cuda/split/tf32.hpp"
#include "kernel/storage.hpp"

namespace voxfuse::detail::cuda {

inline constexpr int attention_block = 64;  ///< of queries, and of keys

/// Entry i of 8 columns is in the row `lane / 4 + i / 2 * 8`, and the column `lane % 4 * 2 + i %
/// 2`.
template <int Columns>
using WarpSums = float[Columns / 8][4];

/// A thread's part of a matrix that is the left factor of `Steps` products.
template <bool Splits, int Steps>
struct LeftFactor {
  Fragment hi[Steps];
  Fragment lo[Splits ? Steps : 1];

  __device__ __forceinline__ void set(int step, int entry, float x) {
    const float rounded = nearest_tf32(x);
    hi[step].pairs[entry] = __float_as_uint(rounded);
    if constexpr (Splits) lo[step].pairs[entry] = __float_as_uint(x - rounded);
  }

  /// `right(step, half)` gives the thread's two values of the other factor. Tensor cores truncate
  /// as they add, so each such sum starts from zero.
  template <class Right>
  __device__ __forceinline__ void multiply(float (&sums)[4], const Right& right) const {
    float leading[4] = {};
    float corrections[4] = {};
#pragma unroll
    for (int step = 0; step < Steps; ++step) {
      const float first = right(step, 0);
      const float second = right(step, 1);
      mma_tf32(leading, hi[step], leading_of(first), leading_of(second));
      if constexpr (Splits) {
        mma_tf32(corrections, lo[step], __float_as_uint(first), __float_as_uint(second));
        mma_tf32(corrections, hi[step], rest_of(first), rest_of(second));
      }
    }
#pragma unroll
    for (int i = 0; i < 4; ++i)  // an infinite operand spoils the corrections, and needs none
      sums[i] += Splits && is_finite(corrections[i]) ? leading[i] + corrections[i] : leading[i];
  }

  /// Tensor cores drop its last bits, which are then in the rest or must be rounded.
  __device__ __forceinline__ static std::uint32_t leading_of(float x) {
    return __float_as_uint(Splits ? x : nearest_tf32(x));
  }

  __device__ __forceinline__ static std::uint32_t rest_of(float x) {
    return __float_as_uint(x - __uint_as_float(__float_as_uint(x) & tf32_mask));
  }
};

/// TF32 has float32's range; for its accuracy, each operand is split in two. A tile's row has
/// `Staged` features or columns.
template <bool Splits, int Staged>
struct Tf32Products {
  using Element = float;
  static constexpr int staged = Staged;
  static constexpr int pitch = Staged + 4;  ///< which avoids conflicts of banks
  static constexpr int slots = 2;

  __device__ __forceinline__ static float weight_of(float score) { return M::exp(score); }

  __device__ __forceinline__ static void score(const float* queries, const float* keys,
                                               int features, int lane,
                                               WarpSums<attention_block>& scores) {
    constexpr int steps = Staged < 32 ? Staged / 8 : 4;  // of one sum from zero
#pragma unroll 1
    for (int first = 0; first < features; first += 8 * steps) {
      const int own = lane / 4 * pitch + first + lane % 4;
      LeftFactor<Splits, steps> left;
#pragma unroll
      for (int i = 0; i < 4 * steps; ++i)
        left.set(i / 4, i % 4, queries[own + i % 2 * 8 * pitch + i / 2 * 4]);
#pragma unroll
      for (int tile = 0; tile < attention_block / 8; ++tile)
        left.multiply(scores[tile], [&](int step, int half) {
          return keys[own + tile * 8 * pitch + step * 8 + half * 4];
        });
    }
  }

  /// The weights are a left factor as they lie, if the keys of a step come in the order 0, 2, 4, 6,
  /// 1, 3, 5, 7.
  __device__ __forceinline__ static void add_values(const WarpSums<attention_block>& weights,
                                                    const float* values, int lane,
                                                    float (*sums)[4]) {
    constexpr int steps = 4;
#pragma unroll
    for (int first = 0; first < attention_block / 8; first += steps) {
      const float* const own = values + ((first * 8 + lane % 4 * 2) * pitch + lane / 4);
      LeftFactor<Splits, steps> left;
#pragma unroll
      for (int i = 0; i < 4 * steps; ++i)
        left.set(i / 4, i % 4, weights[first + i / 4][i % 2 * 2 + i % 4 / 2]);
#pragma unroll
      for (int tile = 0; tile < Staged / 8; ++tile)
        left.multiply(sums[tile], [&](int step, int half) {
          return own[(step * 8 + half) * pitch + tile * 8];
        });
    }
  }
};

/// Two-byte operands are taken as they are, and the weights are rounded to their type.
template <class Half, int Staged>
struct HalfProducts {
  using Element = Half;
  static constexpr int staged = Staged;
  static constexpr int pitch = Staged + 8;
  static constexpr int slots = 4;

  /// Times 2^14, as are their totals, so that small ones do not underflow.
  __device__ __forceinline__ static float weight_of(float score) {
    float power = fmaf(score, 1.4426950408889634F, 14);
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(power));
    return power;
  }

  __device__ __forceinline__ static void score(const Half* queries, const Half* keys,
                                               int /*features*/, int lane,
                                               WarpSums<attention_block>& scores) {
    const std::uint32_t left = shared_address(queries + (lane % 16 * pitch + lane / 16 * 8));
    const std::uint32_t right =
        shared_address(keys + ((lane / 16 * 8 + lane % 8) * pitch + (lane & 8)));
#pragma unroll
    for (int first = 0; first < Staged; first += 16) {
      const Fragment rows = load_matrix(left + 2 * first);
#pragma unroll
      for (int key = 0; key < attention_block; key += 16)
        multiply(rows, load_matrix(right + 2 * (key * pitch + first)), scores + key / 8);
    }
  }

  __device__ __forceinline__ static void add_values(const WarpSums<attention_block>& weights,
                                                    const Half* values, int lane,
                                                    float (*sums)[4]) {
    const std::uint32_t right = shared_address(values + (lane % 16 * pitch + lane / 16 * 8));
#pragma unroll
    for (int key = 0; key < attention_block; key += 16) {
      Fragment rows;
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const float* const pair = &weights[key / 8 + i / 2][i % 2 * 2];
        rows.pairs[i] = narrow_pair<M, Half>(pair[0], pair[1]);
      }
#pragma unroll
      for (int first = 0; first < Staged; first += 16)
        multiply(rows, load_transposed_matrix(right + 2 * (key * pitch + first)), sums + first / 8);
    }
  }

 private:
  __device__ __forceinline__ static void multiply(const Fragment& rows, const Fragment& columns,
                                                  float (*sums)[4]) {
    const auto& [a, b, c, d] = columns.pairs;
    if constexpr (std::is_same_v<Half, Float16>) {
      mma(sums[0], rows, a, b);
      mma(sums[1], rows, c, d);
    } else {
      mma_bf16(sums[0], rows, a, b);
      mma_bf16(sums[1], rows, c, d);
    }
  }
};

}  // namespace voxfuse::detail::cuda
