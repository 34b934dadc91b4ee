// What both engines do with sums in the tensor cores' layout: a thread holds two rows and, of
// each eight columns, two.
#pragma once

#include "cuda/instructions.hpp"
#include "kernel/interpreter.hpp"

namespace voxfuse::detail::cuda {

/// A thread's place in its warp's 16 rows.
struct FragmentPlace {
  int row;     ///< and the one 8 further
  int column;  ///< and the next, and so on every 8 columns

  __device__ __forceinline__ FragmentPlace(int lane, int first_row, int first_column)
      : row(first_row + channel_of_row(lane / 4)), column(first_column + lane % 4 * 2) {}
};

template <int Tiles>
__device__ __forceinline__ void add_scaled(float (&totals)[2][2 * Tiles],
                                           const float (&sums)[Tiles][4],
                                           const float (&factors)[2]) {
#pragma unroll
  for (int tile = 0; tile < Tiles; ++tile) {
#pragma unroll
    for (int i = 0; i < 4; ++i) totals[i / 2][2 * tile + i % 2] += sums[tile][i] * factors[i / 2];
  }
}

/// One product in float32, for a tile that cannot be split. `values` starts at the thread's column.
template <int Tiles>
__device__ __forceinline__ void multiply_add(float (&sums)[Tiles][4], const float* weights,
                                             const float* values) {
  const float factors[2] = {weights[0], weights[8]};
#pragma unroll
  for (int tile = 0; tile < Tiles; ++tile) {
#pragma unroll
    for (int i = 0; i < 4; ++i) sums[tile][i] += factors[i / 2] * values[8 * tile + i % 2];
  }
}

template <int Columns>
__device__ __forceinline__ void run_register_steps(const Program& program,
                                                   const Slice<float>& slice, FragmentPlace place,
                                                   float (&totals)[2][Columns]) {
  const int channels[2] = {slice.first_channel + min(place.row, slice.channels - 1),
                           slice.first_channel + min(place.row + 8, slice.channels - 1)};
  run_in_registers(program, slice.sample, channels, totals);
}

/// Calls `body(pair in the slice, first total, second total)` for all that the thread holds.
template <int Columns, class Body>
__device__ __forceinline__ void for_each_pair(const Slice<float>& slice, FragmentPlace place,
                                              float (&totals)[2][Columns], const Body& body) {
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    auto* pairs = reinterpret_cast<float2*>(slice.at(place.row + 8 * half, place.column));
#pragma unroll
    for (int i = 0; i < Columns; i += 2) body(pairs[2 * i], totals[half][i], totals[half][i + 1]);
  }
}

template <int Columns>
__device__ __forceinline__ void write_slice(const Slice<float>& slice, FragmentPlace place,
                                            float (&totals)[2][Columns]) {
  for_each_pair(slice, place, totals, [](float2& pair, float x, float y) { pair = {x, y}; });
}

}  // namespace voxfuse::detail::cuda
