// Copies a tensor to another layout. The axes form two groups: `along` has those that are fastest
// in the source, and `across` those that are fastest in the target. One team moves a tile:
//
//                 along ->
//   across   [ e e e e e e e e ] pad      read row by row,
//      |     [ e e e e e e e e ] pad      written column by column
//
// Before the tile, its scratch has the offsets of each row and column in both tensors.
#pragma once

#include <cstdint>

#include "kernel/indexing.hpp"
#include "kernel/team.hpp"

namespace voxfuse::detail {

struct OffsetPair {
  std::int64_t source = 0;
  std::int64_t target = 0;
};

/// Some axes as one, from the fastest to the slowest.
struct AxisGroup {
  static constexpr int most_axes = 5;

  Divider extents[most_axes]{};
  OffsetPair strides[most_axes]{};
  int size = 1;

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION OffsetPair offsets(int index) const {
    OffsetPair sum;
    VOXFUSE_UNROLL
    for (int axis = 0; axis < most_axes; ++axis) {
      const int digit = extents[axis].peel(index);
      sum.source += stride_times(digit, strides[axis].source);
      sum.target += stride_times(digit, strides[axis].target);
    }
    return sum;
  }
};

/// 64 elements of two bytes fill a cache line. So many doubles would not fit a CPU's scratch.
KOKKOS_FORCEINLINE_FUNCTION constexpr int transpose_side(int element_bytes) {
  return element_bytes <= 4 ? 64 : 32;
}

struct TransposeTiling {
  AxisGroup along{};
  AxisGroup across{};
  Divider tiles_along{};
  int teams = 0;
};

struct TransposeArguments {
  TransposeTiling tiling;
  const void* source;
  void* target;
};

/// `Word` is any type of the elements' size.
template <class M, class Word>
struct TransposeKernel : TransposeArguments {
  static constexpr int side = transpose_side(sizeof(Word));
  /// An odd number of banks, so that a column lies in all of them.
  static constexpr int pitch = side + (sizeof(Word) == 2 ? 2 : 1);
  /// A GPU thread has many loads in flight. A CPU should finish each line before the next.
  static constexpr int team_items = M::on_host ? side * side : M::team_size;
  static constexpr int item_lines = side * side / team_items;

  /// The first `side` offsets are those of the columns.
  struct alignas(16) Scratch {
    std::int64_t in_source[2 * side];
    std::int64_t in_target[2 * side];
    Word tile[side * pitch];
  };

  template <class Team>
  KOKKOS_FORCEINLINE_FUNCTION void operator()(const Team& team) const {
    Scratch& scratch = *team_scratch<Scratch>(team, sizeof(Scratch));
    const Division place = tiling.tiles_along(team.league_rank());
    const int columns = lesser(tiling.along.size - place.remainder * side, side);
    const int rows = lesser(tiling.across.size - place.quotient * side, side);
    // Lines past the end repeat the last, so that loads need no test.
    for_each_item<M>(team, 2 * side, [&](int line) {
      const OffsetPair offsets =
          line < side
              ? tiling.along.offsets(place.remainder * side + lesser(line, columns - 1))
              : tiling.across.offsets(place.quotient * side + lesser(line - side, rows - 1));
      scratch.in_source[line] = offsets.source;
      scratch.in_target[line] = offsets.target;
    });
    M::barrier(team);
    for_each_item<M>(team, team_items,
                     [&](int item) { read(scratch, item % side, item / side * item_lines); });
    M::barrier(team);
    for_each_item<M>(team, team_items, [&](int item) {
      if (item % side < rows) write(scratch, item % side, item / side * item_lines, columns);
    });
  }

  KOKKOS_FORCEINLINE_FUNCTION void read(Scratch& scratch, int column, int first_row) const {
    const Word* const start = static_cast<const Word*>(source) + scratch.in_source[column];
    Word loaded[item_lines];
    VOXFUSE_UNROLL
    for (int i = 0; i < item_lines; ++i) {
      loaded[i] = start[scratch.in_source[side + first_row + i]];
    }
    VOXFUSE_UNROLL
    for (int i = 0; i < item_lines; ++i) scratch.tile[(first_row + i) * pitch + column] = loaded[i];
  }

  KOKKOS_FORCEINLINE_FUNCTION void write(const Scratch& scratch, int row, int first_column,
                                         int columns) const {
    Word* const start = static_cast<Word*>(target) + scratch.in_target[side + row];
    // Loaded first, as the compiler must assume that a store overlaps them.
    constexpr int batch = lesser(item_lines, 8);
    VOXFUSE_KEEP_LOOP
    for (int first = first_column; first < first_column + item_lines; first += batch) {
      Word words[batch];
      std::int64_t offsets[batch];
      VOXFUSE_UNROLL
      for (int i = 0; i < batch; ++i) {
        words[i] = scratch.tile[row * pitch + first + i];
        offsets[i] = scratch.in_target[first + i];
      }
      VOXFUSE_UNROLL
      for (int i = 0; i < batch; ++i) {
        if (first + i < columns) start[offsets[i]] = words[i];
      }
    }
  }
};

}  // namespace voxfuse::detail
