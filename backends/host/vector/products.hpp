// The multiply-adds. Lanes are neighbouring voxels and weights are broadcast, so no number of
// channels leaves a lane idle.
#pragma once

#include "host/vector/vec.hpp"

namespace voxfuse::detail::host::VOXFUSE_ISA {

inline constexpr int tile_rows = registers > 16 ? 8 : 4;
inline constexpr int most_tile_vectors = 6;  // each takes an address register

/// Registers hold the sums, one term's inputs and a weight.
constexpr int tile_vectors(int rows) {
  return lesser((registers - 1) / (rows + 1), most_tile_vectors);
}

template <class T, int Rows, int Vectors>
void multiply_tile(const ProductOf<T>& tile, PrefetchTurns prefetches) {
  using Lanes = decltype(load(tile.inputs));
  constexpr int width = sizeof(Lanes) / sizeof(T);
  const T* inputs[Vectors];
  Lanes sums[Rows][Vectors];
  VOXFUSE_UNROLL_ALL
  for (int i = 0; i < Vectors; ++i) {
    inputs[i] = tile.inputs + tile.starts[i];
    // Keeps the compiler from adding each start anew for each term.
    asm("" : "+r"(inputs[i]));
    VOXFUSE_UNROLL_ALL
    for (int row = 0; row < Rows; ++row) sums[row][i] = spread(T{});
  }
  const T* weights = tile.weights;
  for (const int *term = tile.offsets, *end = term + tile.terms; term != end; ++term) {
    const std::ptrdiff_t offset = *term;
    Lanes values[Vectors];
    VOXFUSE_UNROLL_ALL
    for (int i = 0; i < Vectors; ++i) {
      values[i] = load(inputs[i] + offset);
    }
    VOXFUSE_UNROLL_ALL
    for (int row = 0; row < Rows; ++row) {
      const Lanes weight = spread(weights[row]);
      VOXFUSE_UNROLL_ALL
      for (int i = 0; i < Vectors; ++i) sums[row][i] += weight * values[i];
    }
    weights += Rows;
    prefetches.turn();
  }
  const std::ptrdiff_t pitch = tile.pitch;
  T* const target = tile.sums;
  if (tile.adds) {
    VOXFUSE_UNROLL_ALL
    for (int row = 0; row < Rows; ++row) {
      VOXFUSE_UNROLL_ALL
      for (int i = 0; i < Vectors; ++i) sums[row][i] += load(target + row * pitch + i * width);
    }
  }
  VOXFUSE_UNROLL_ALL
  for (int row = 0; row < Rows; ++row) {
    VOXFUSE_UNROLL_ALL
    for (int i = 0; i < Vectors; ++i) store(target + row * pitch + i * width, sums[row][i]);
  }
}

template <class T, int... Shape>
VOXFUSE_INLINE void multiply_any_tile(const ProductOf<T>& tile, Prefetcher& prefetcher,
                                      std::integer_sequence<int, Shape...> /*all*/) {
  constexpr int most = most_tile_vectors;
  static constexpr void (*by_shape[])(const ProductOf<T>&, PrefetchTurns) = {
      multiply_tile<T, Shape / most + 1,
                    lesser(Shape % most + 1, tile_vectors(Shape / most + 1))>...};
  by_shape[(tile.rows - 1) * most + tile.vectors - 1](
      tile, prefetcher.take(tile.rows * tile.vectors * tile.terms, tile.terms));
}

/// The inputs of one chain and a few vectors stay in the first cache while all rows pass.
template <class T>
void multiply(const ProductOf<T>& product, Prefetcher& prefetcher) {
  const int most_vectors = tile_vectors(next_share(product.rows, tile_rows));
  constexpr int width = lanes * sizeof(float) / sizeof(T);
  ProductOf<T> tile = product;
  int term = 0;
  do {
    tile.offsets = product.offsets + term;
    tile.terms = next_share(product.terms - term, product.chain);
    for (int vector = 0; vector < product.vectors; vector += tile.vectors) {
      tile.starts = product.starts + vector;
      tile.vectors = next_share(product.vectors - vector, most_vectors);
      for (int row = 0; row < product.rows; row += tile.rows) {
        tile.rows = next_share(product.rows - row, tile_rows);
        tile.weights = product.weights + (std::ptrdiff_t{term} * product.rows + row * tile.terms);
        tile.sums = product.sums + (row * product.pitch + vector * width);
        multiply_any_tile(tile, prefetcher,
                          std::make_integer_sequence<int, tile_rows * most_tile_vectors>{});
      }
    }
    term += tile.terms;
    tile.adds = true;
  } while (term < product.terms);
}

/// One vector of `Rows` output rows. Each input row is loaded once for all taps along h.
template <int Taps, int Rows>
void slide_tile(const Sliding& sliding, const float* inputs, float* target, int target_pitch,
                bool adds, PrefetchTurns prefetches) {
  Vec sums[Rows];
  VOXFUSE_UNROLL_ALL
  for (Vec& sum : sums) sum = 0;
  const std::ptrdiff_t pitch = sliding.row_pitch;
  for (int term = 0; term < sliding.terms; term += Taps) {
    Vec weights[Taps];
    VOXFUSE_UNROLL_ALL
    for (int tap = 0; tap < Taps; ++tap) {
      weights[tap] = sliding.weights[term + tap];
      prefetches.turn();
    }
    const float* next = inputs + sliding.offsets[term];
    VOXFUSE_UNROLL_ALL
    for (int row = 0; row < Rows + Taps - 1; ++row, next += pitch) {
      // One running address, rather than one in a register or on the stack for each row.
      asm("" : "+r"(next));
      const Vec value = load(next);
      VOXFUSE_UNROLL_ALL
      for (int tap = 0; tap < Taps; ++tap) {
        if (row >= tap && row - tap < Rows) sums[row - tap] += weights[tap] * value;
      }
    }
  }
  VOXFUSE_UNROLL_ALL
  for (int row = 0; row < Rows; ++row) {
    float* const total = target + row * target_pitch;
    store(total, adds ? load(total) + sums[row] : sums[row]);
  }
}

template <int Taps>
void slide_taps(const Sliding& sliding, const VectorSlice& slice, float* channel,
                Prefetcher& prefetcher) {
  constexpr int few = fewest_sliding_rows;
  constexpr int many = registers > 16 ? 2 * few : few;
  const int rows = slice.extents.h;
  for (int plane = 0; plane < slice.extents.d; ++plane) {
    for (int done = 0; done < rows;) {
      const int count = rows - done >= many ? many : few;
      const int row = lesser(done, rows - count);  // the last tile may overlap the one before it
      const float* inputs = sliding.inputs + plane * sliding.plane_pitch + row * sliding.row_pitch;
      float* target = channel + (plane * rows + row) * slice.row_pitch;
      for (int column = 0; column < slice.row_pitch; column += lanes) {
        Sliding chain = sliding;
        for (int term = 0; term < sliding.terms; term += chain.terms) {
          chain.offsets = sliding.offsets + term;
          chain.weights = sliding.weights + term;
          chain.terms = lesser(sliding.terms - term, direct_chain / Taps * Taps);
          (count == many
               ? slide_tile<Taps, many>
               : slide_tile<Taps, few>)(chain, inputs + column, target + column, slice.row_pitch,
                                        term > 0,
                                        prefetcher.take(count * chain.terms, chain.terms));
        }
      }
      done += count;
    }
  }
}

inline void slide(const Sliding& sliding, const VectorSlice& slice, int channel,
                  Prefetcher& prefetcher) {
  float* const target = slice.values + channel * slice.pitch;
  if (sliding.taps == 3) return slide_taps<3>(sliding, slice, target, prefetcher);
  if (sliding.taps == 5) return slide_taps<5>(sliding, slice, target, prefetcher);
  slide_taps<7>(sliding, slice, target, prefetcher);
}

}  // namespace voxfuse::detail::host::VOXFUSE_ISA
