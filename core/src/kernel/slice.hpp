// The one layout in which every engine hands over its result: a slice in team scratch.
//
//              column ->   (a run of voxels; some columns may lie between rows and hold nothing)
//   channel  [ v v v v v . . v v v v v . . v v v ] pad
//      |     [ v v v v v . . v v v v v . . v v v ] pad
#pragma once

#include <cstdint>

#include "kernel/indexing.hpp"

namespace voxfuse::detail {

/// Maps columns to output voxels. Columns count through a grid of cells, row by row.
struct VoxelRun {
  RowMajor grid{};
  int skip = 0;      ///< cells of the first row that come before column 0
  Index3 extents{};  ///< the cells of the grid that are voxels
  int columns = 0;
  Index3 origin{};  ///< the voxel of cell (0, 0, 0)
  Index3 step{1, 1, 1};

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION Index3 cell(int column) const {
    return grid.cell(skip + column);
  }

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION int column(Index3 cell) const {
    return (cell.d * grid.rows.divisor() + cell.h) * grid.pitch.divisor() + cell.w - skip;
  }

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION bool holds(Index3 cell) const {
    return cell.w < extents.w && cell.h < extents.h;
  }

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION Index3 voxel(Index3 cell) const {
    return {origin.d + cell.d * step.d, origin.h + cell.h * step.h, origin.w + cell.w * step.w};
  }

  /// Bit i says whether column `first + i` is a voxel.
  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION std::uint32_t mask(int first) const {
    const Index3 start = cell(first);
    std::uint32_t in_rows = 0;
    VOXFUSE_KEEP_LOOP
    for (int bit = -start.w, row = start.h; bit < 32; bit += grid.pitch.divisor()) {
      if (row < extents.h) in_rows |= bits_below(bit + extents.w) & ~bits_below(bit);
      if (++row == grid.rows.divisor()) row = 0;
    }
    return in_rows & bits_below(columns - first);
  }

 private:
  KOKKOS_FORCEINLINE_FUNCTION static std::uint32_t bits_below(int count) {
    return static_cast<std::uint32_t>((std::uint64_t{1} << greater(lesser(count, 32), 0)) - 1);
  }
};

/// Whole chunks of 32 and one more quad, so that the same column of eight channels lies in
/// different banks.
KOKKOS_FORCEINLINE_FUNCTION constexpr int slice_pitch(int columns) {
  return round_up(columns, 32) + 4;
}

/// Threads take rows in groups of this many, so scratch must reach to the end of the last group.
KOKKOS_FORCEINLINE_FUNCTION constexpr int slice_row_unit(int element_bytes) {
  return 64 / element_bytes;
}

/// Calls `body(row, element)` for the first `Rows` channels of a voxel of a tensor, as far as they
/// exist.
template <class M, int Rows, class Element, class Body>
KOKKOS_FORCEINLINE_FUNCTION void visit_channels(Element* element, std::int64_t stride, int channels,
                                                const Body& body) {
  // A GPU turns the bits of a mask into predicates many at a time.
  const std::uint32_t mask = M::afresh((1U << lesser(channels, Rows)) - 1);
  body(0, *element);
  VOXFUSE_UNROLL
  for (int row = 1; row < Rows; ++row) {
    M::advance(element, stride);
    if ((mask >> row & 1U) != 0) body(row, *element);
  }
}

template <class T>
struct Slice {
  T* values;
  int pitch;
  int sample;
  int first_channel;
  int channels;
  int channel_block;  ///< which of the slices that cover these voxels
  int voxel_block;    ///< which of the slices that cover these channels of this sample
  VoxelRun run;

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION T* at(int channel, int column) const {
    return values + (channel * pitch + column);
  }
};

}  // namespace voxfuse::detail
