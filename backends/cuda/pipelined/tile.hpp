// Which cells a team multiplies at once, and which input it stages for them.
//
// Cells and staged positions are numbered row by row in one grid, whose rows include the halo. So a
// tap only shifts the number. A product takes a *patch*: eight groups of eight consecutive numbers.
//
//   groups one row apart      c c c c c c c c h h       consecutive groups     . . . c c c c h h
//   waste nothing on the      c c c c c c c c h h       suit any extents,      c c c c c c c h h
//   halo, but need extents    ...                       and multiply the       c c c c c c c h h
//   that 8 divides            h h h h h h h h h h       halo too               c c h h h h h h h
//
// Under a stride, there is one such grid for each remainder of the input's coordinates.
#pragma once

#include <vector>

#include "graph/geometry.hpp"
#include "kernel/indexing.hpp"

namespace voxfuse::detail::cuda::pipelined {

inline constexpr int patch_cells = 64;
inline constexpr int most_patches = 8;

/// The input that the taps of all phases reach from a cell.
struct Reach {
  Index3 first;  ///< the least offset
  Index3 last;
};

/// A tile, through a run of steps along d.
struct Item {
  int sample;
  int number;  ///< in its sample
  int first_step;
  Index3 origin;  ///< the cell at the start of the grid, in the first step
  int skip;       ///< cells of the first row that belong to the tile before
};

struct Tile {
  /// A tile of several planes stages their whole halo at once, and its runs have one step.
  /// Any other stages one plane at a time.
  int planes = 1;
  int width = 0;  ///< of a row, without the halo
  RowMajor grid{};
  int group_stride = 0;
  int patch_starts[most_patches]{};
  int advance = 0;  ///< cells from one tile of a strip to the next

  Index3 input_step{};
  Index3 first_offset{};
  Index3 reach{};         ///< the input that its cells need in a stage, from `first_source` on
  RowMajor remainders{};  ///< w is the slowest, and then come d and h
  Divider grid_positions{};
  int positions = 0;  ///< of all grids
  /// Neighbouring threads take the two remainders of w in turn, so that their loads are dense.
  bool interleaves = false;

  Divider strips{};
  Divider strip_tiles{};
  Divider runs{};
  int run_steps = 1;

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION int sample_items() const {
    return strips.divisor() * strip_tiles.divisor() * runs.divisor();
  }

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION Item item(int index) const {
    int rest = index;
    const int strip = strips.peel(rest);
    const Division start = grid.pitch(strip_tiles.peel(rest) * advance);
    const int step = runs.peel(rest) * run_steps;
    return {rest,
            index - rest * sample_items(),
            step,
            {step * planes, start.quotient, strip * width},
            start.remainder};
  }

  /// The cell of a row of a product, from the item's origin. It may lie in the halo.
  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION Index3 cell(const Item& item, int patch,
                                                        int row) const {
    return grid.cell(item.skip + patch_starts[patch] + row / 8 * group_stride + row % 8);
  }

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION bool holds(Index3 cell) const {
    return cell.w < width && cell.d < planes;
  }

  /// The position that is staged `turn`-th.
  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION int position(int turn) const {
    return interleaves ? (turn & 1) * (positions / 2) + turn / 2 : turn;
  }

  /// The input's coordinates at a position. Only a tile of several planes has a d.
  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION Index3 source(const Item& item, int position) const {
    const Division in_grid = grid_positions(position);
    const Index3 left = remainders.cell(in_grid.quotient);
    const Index3 at = grid.cell(item.skip + in_grid.remainder);
    const Index3 first = first_source(item);
    return {first.d + at.d * input_step.d + left.h, first.h + at.h * input_step.h + left.w,
            first.w + at.w * input_step.w + left.d};
  }

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION Index3 first_source(const Item& item) const {
    return {item.origin.d * input_step.d + first_offset.d,
            item.origin.h * input_step.h + first_offset.h,
            item.origin.w * input_step.w + first_offset.w};
  }

  /// Whether a thread's two rows of a patch are neighbours along h, from an even cell on.
  [[nodiscard]] bool is_aligned() const {
    return group_stride == grid.pitch.divisor() && width % 2 == 0;
  }
  /// From a cell's number to the position of a tap.
  [[nodiscard]] int shift_of(Index3 offset) const;
  void divide_into_runs(int steps, int length);
};

/// Tiles of so many patches that are worth a look, with runs of one step.
std::vector<Tile> tiles_for(const Geometry& geometry, const Reach& reach, int patches,
                            bool has_channels_last);

}  // namespace voxfuse::detail::cuda::pipelined
