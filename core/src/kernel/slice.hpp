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
  Index3 start{};   ///< the cell of column 0
  Divider pitch{};  ///< columns from one row to the next
  Divider rows{};   ///< rows in a plane
  int width = 0;    ///< the cells of a row that are voxels
  int columns = 0;
  Index3 origin{};  ///< the voxel of cell (0, 0, 0)
  Index3 step{1, 1, 1};

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION Index3 cell(int column) const {
    const Division in_row = pitch(start.w + column);
    const Division in_plane = rows(start.h + in_row.quotient);
    return {start.d + in_plane.quotient, in_plane.remainder, in_row.remainder};
  }

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION bool holds(Index3 cell) const { return cell.w < width; }

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION Index3 voxel(Index3 cell) const {
    return {origin.d + cell.d * step.d, origin.h + cell.h * step.h, origin.w + cell.w * step.w};
  }

  /// Bit i says whether column `first + i` is a voxel.
  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION std::uint32_t mask(int first) const {
    const std::uint32_t in_run = bits_below(columns - first);
    if (width == pitch.divisor()) return in_run;
    std::uint32_t in_rows = 0;
    for (int row = -pitch(start.w + first).remainder; row < 32; row += pitch.divisor()) {
      in_rows |= bits_below(row + width) & ~bits_below(row);
    }
    return in_run & in_rows;
  }

 private:
  KOKKOS_FORCEINLINE_FUNCTION static std::uint32_t bits_below(int count) {
    return count >= 32 ? ~0U : (1U << greater(count, 0)) - 1U;
  }
};

/// Run number `index` of a volume that is cut into runs of `length` voxels with no gaps.
KOKKOS_FORCEINLINE_FUNCTION VoxelRun dense_run(Index3 extents, Divider pitch, Divider rows,
                                               int index, int length) {
  const std::int64_t first = std::int64_t{index} * length;
  const std::int64_t left = greater<std::int64_t>(extents.volume() - first, 0);
  VoxelRun run{.pitch = pitch,
               .rows = rows,
               .width = extents.w,
               .columns = static_cast<int>(lesser<std::int64_t>(left, length))};
  if (first <= INT32_MAX) {
    run.start = run.cell(static_cast<int>(first));
  } else {
    const std::int64_t row = first / extents.w;
    run.start = {static_cast<int>(row / extents.h), static_cast<int>(row % extents.h),
                 static_cast<int>(first % extents.w)};
  }
  return run;
}

/// An odd number of quads, so that the same column of eight channels lies in different banks.
KOKKOS_FORCEINLINE_FUNCTION constexpr int slice_pitch(int columns) {
  return 4 * (divide_up(columns, 4) | 1);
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
