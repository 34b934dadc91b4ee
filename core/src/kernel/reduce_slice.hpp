// Reduces a slice in team scratch, down its columns or along its rows.
#pragma once

#include <cstdint>

#include "kernel/lines.hpp"

namespace voxfuse::detail {

/// `Reducer::exponentials` gives logsumexp, whose results for blocks join by logsumexp again.
template <class M, class Team, class T>
KOKKOS_FORCEINLINE_FUNCTION void reduce_channels(const Team& team, const Program& program,
                                                 const Slice<T>& slice) {
  T* const reduced = program.reduced.at<T>(slice.sample, slice.channel_block);
  for_each_item<M>(team, slice.run.columns, [&](int column) {
    const Index3 cell = slice.run.cell(column);
    if (!slice.run.holds(cell)) return;
    const Line<T> line{slice.at(0, column), slice.pitch, slice.channels};
    T result;
    if (program.reducer == Reducer::exponentials) {
      const Partial<T> total = exponentials_of<M, T>(line);
      result = total.value + math::log(total.count);
    } else {
      result = program.scale.as<T>() * with_fold<M>(program.reducer, [&](auto fold) {
                 return decltype(fold)::template of<T>(line);
               });
    }
    reduced[program.reduced.offset(slice.run.voxel(cell))] = result;
  });
}

/// The stretch of a row that one thread reduces, as a source.
template <class M, class T>
struct Chunk {
  static constexpr int length = 32;

  const T* values;
  std::uint32_t mask;

  KOKKOS_FORCEINLINE_FUNCTION static int bits_in(std::uint32_t word) {
    word -= (word >> 1U) & 0x55555555U;
    word = (word & 0x33333333U) + ((word >> 2U) & 0x33333333U);
    return static_cast<int>((((word + (word >> 4U)) & 0x0f0f0f0fU) * 0x01010101U) >> 24U);
  }

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION int count() const { return bits_in(mask); }
  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION T first() const {
    return (mask & 1U) != 0 ? values[0] : values[bits_in(~mask & (mask - 1)) % length];
  }

  template <class Body>
  KOKKOS_FORCEINLINE_FUNCTION void for_each(const Body& body) const {
    const std::uint32_t voxels = M::afresh(mask);
    VOXFUSE_UNROLL
    for (int column = 0; column < length; column += 4) {
      const Quad<T> quad = quad_at(values + column);
      VOXFUSE_UNROLL
      for (int lane = 0; lane < 4; ++lane) {
        if (((voxels >> (column + lane)) & 1U) != 0) body(quad.lane[lane]);
      }
    }
  }
};

/// Leaves one partial per channel in memory. Overwrites the slice.
template <class M, class Team, class T>
KOKKOS_FORCEINLINE_FUNCTION void reduce_voxels(const Team& team, const Program& program,
                                               const Slice<T>& slice) {
  constexpr int length = Chunk<M, T>::length;
  const int chunks = divide_up(slice.run.columns, length);
  // Eight neighbours take the same chunk of eight channels, which lie in different banks.
  const int groups = divide_up(slice.channels, 8);
  for_each_item<M>(team, 8 * groups * chunks, [&](int item) {
    int chunk = item / 8;
    int row = item % 8;
    for (; chunk >= chunks; chunk -= chunks) row += 8;
    if (row >= slice.channels) return;
    T* values = slice.at(row, chunk * length);
    const Chunk<M, T> source{values, slice.run.mask(chunk * length)};
    write_partial(values, summarise<M, T>(program.reducer, source));
  });
  M::barrier(team);
  for_each_item<M>(team, slice.channels, [&](int row) {
    const PartialList<T> partials{slice.at(row, 0), length, chunks};
    *program.reduced.at<Partial<T>>(slice.sample, slice.first_channel + row,
                                    {0, 0, slice.voxel_block}) =
        summarise<M, T>(program.reducer, partials);
  });
}

}  // namespace voxfuse::detail
