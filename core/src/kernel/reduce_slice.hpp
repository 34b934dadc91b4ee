// Reduces a slice in team scratch, down its columns or along its rows.
#pragma once

#include <cstdint>
#include <type_traits>

#include "kernel/slice.hpp"
#include "kernel/summary.hpp"
#include "kernel/team.hpp"

namespace voxfuse::detail {

template <class Team, class T>
KOKKOS_FORCEINLINE_FUNCTION void reduce_channels(const Team& team, const Program& program,
                                                 const Slice<T>& slice) {
  for_each_item(team, slice.run.columns, [&](int column) {
    const Index3 cell = slice.run.cell(column);
    if (!slice.run.holds(cell)) return;
    const T total = with_fold(program.reducer, [&](auto fold) {
      T value = fold.template start<T>();
      for (int row = 0; row < slice.channels; ++row) {
        value = fold.join(value, *slice.at(row, column));
      }
      return value;
    });
    *program.reduced.at<T>(slice.sample, slice.channel_block, slice.run.voxel(cell)) =
        total * program.scale.as<T>();
  });
}

/// The stretch of a row that one thread reduces.
template <class T>
struct Chunk {
  static constexpr int length = 32;

  const T* values;
  std::uint32_t mask;

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION bool holds(int column) const {
    return ((mask >> column) & 1U) != 0;
  }

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION int count() const {
    std::uint32_t sums = mask - ((mask >> 1U) & 0x55555555U);
    sums = (sums & 0x33333333U) + ((sums >> 2U) & 0x33333333U);
    return static_cast<int>((((sums + (sums >> 4U)) & 0x0f0f0f0fU) * 0x01010101U) >> 24U);
  }

  /// Calls `body(value)` for each voxel.
  template <class Body>
  KOKKOS_FORCEINLINE_FUNCTION void for_each(const Body& body) const {
    VOXFUSE_UNROLL
    for (int first = 0; first < length; first += 4) {
      // A quad with no voxel may lie outside the slice.
      const Quad<T> quad = quad_at(values + (((mask >> first) & 15U) != 0 ? first : 0));
      VOXFUSE_UNROLL
      for (int lane = 0; lane < 4; ++lane) {
        if (holds(first + lane)) body(quad.lane[lane]);
      }
    }
  }
};

template <class T>
KOKKOS_FORCEINLINE_FUNCTION Partial<T> moments_in_double(const Chunk<T>& chunk) {
  return to_partial<T>(merge(Reducer::moments, [&](const auto& take) {
    VOXFUSE_KEEP_LOOP
    for (int column = 0; column < Chunk<T>::length; ++column) {
      if (chunk.holds(column)) take(Summary{1, chunk.values[column], 0});
    }
  }));
}

template <class T>
KOKKOS_FORCEINLINE_FUNCTION Partial<T> moments_of(const Chunk<T>& chunk) {
  if (chunk.mask == 0) return {};
  const auto count = static_cast<T>(chunk.count());
  const T share = 1 / count;
  T mean = 0;
  chunk.for_each([&](T x) { mean += x; });
  mean *= share;
  T drift = 0;
  T squares = 0;
  chunk.for_each([&](T x) {
    drift += x - mean;
    squares += (x - mean) * (x - mean);
  });
  // Squares leave float's range long before the values do.
  const bool squares_are_sound = squares > T(1e-30) && squares < T(1e37);
  if (!squares_are_sound) return moments_in_double(chunk);
  drift *= share;
  return {{count, mean, drift, math::sqrt(greater<T>(squares * share - drift * drift, 0))}};
}

template <class T>
KOKKOS_FORCEINLINE_FUNCTION Partial<T> reduce_chunk(Reducer reducer, const Chunk<T>& chunk) {
  if (reducer == Reducer::moments) return moments_of(chunk);
  return with_fold(reducer, [&](auto fold) {
    T value = fold.template start<T>();
    chunk.for_each([&](T x) { value = fold.join(value, x); });
    return Partial<T>{{0, value, 0, 0}};
  });
}

/// Leaves one partial per channel in memory. Overwrites the slice.
template <class Team, class T>
KOKKOS_FORCEINLINE_FUNCTION void reduce_voxels(const Team& team, const Program& program,
                                               const Slice<T>& slice) {
  constexpr int length = Chunk<T>::length;
  const int chunks = divide_up(slice.run.columns, length);
  for_each_item(team, chunks * slice.channels, [&](int item) {
    const int first = item / slice.channels * length;
    T* values = slice.at(item % slice.channels, first);
    quad_at(values) = reduce_chunk(program.reducer, Chunk<T>{values, slice.run.mask(first)});
  });
  team.team_barrier();
  for_each_item(team, slice.channels, [&](int row) {
    const Summary summary = merge(program.reducer, [&](const auto& take) {
      for (int chunk = 0; chunk < chunks; ++chunk) {
        take(to_summary(quad_at(slice.at(row, chunk * length))));
      }
    });
    *program.reduced.at<Partial<T>>(slice.sample, slice.first_channel + row,
                                    {0, 0, slice.voxel_block}) = to_partial<T>(summary);
  });
}

}  // namespace voxfuse::detail
