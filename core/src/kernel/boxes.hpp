// Cuts a volume into boxes of cells. A cell holds one voxel of each phase, and a slice is one
// phase of one box. A team owns a stack of boxes along the depth.
#pragma once

#include <cstdint>

#include "kernel/slice.hpp"

namespace voxfuse::detail {

struct Boxes {
  Index3 cells{};  ///< of the whole volume
  Index3 step{1, 1, 1};
  Index3 phases{1, 1, 1};
  Index3 last_phase{};  ///< of the last cell, which may be cut short
  Index3 box{};
  RowMajor grid{};
  int stack = 1;  ///< boxes in a stack
  Divider along_w{};
  Divider along_h{};
  Divider stacks{};
  int along_d = 0;

  /// Takes the index of a stack's first box off a team's number.
  KOKKOS_FORCEINLINE_FUNCTION Index3 peel(int& number) const {
    const int w = along_w.peel(number);
    const int h = along_h.peel(number);
    return {stacks.peel(number) * stack, h, w};
  }

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION int stack_end(Index3 first) const {
    return lesser(first.d + stack, along_d);
  }

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION Index3 first_cell(Index3 index) const {
    return {index.d * box.d, index.h * box.h, index.w * box.w};
  }

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION VoxelRun run(Index3 index, Index3 phase) const {
    const Index3 first = first_cell(index);
    const Index3 extents{lesser(box.d, cells.d - first.d - (phase.d > last_phase.d ? 1 : 0)),
                         lesser(box.h, cells.h - first.h - (phase.h > last_phase.h ? 1 : 0)),
                         lesser(box.w, cells.w - first.w - (phase.w > last_phase.w ? 1 : 0))};
    const bool empty = lesser(extents.d, lesser(extents.h, extents.w)) == 0;
    return {.grid = grid,
            .extents = extents,
            .columns = empty ? 0 : ((extents.d - 1) * box.h + extents.h - 1) * box.w + extents.w,
            .origin = {first.d * step.d + phase.d, first.h * step.h + phase.h,
                       first.w * step.w + phase.w},
            .step = step};
  }

  /// Numbers the slices of one sample and block of channels. `phase` counts row by row.
  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION int voxel_block(Index3 index, int phase) const {
    return ((phase * along_d + index.d) * along_h.divisor() + index.h) * along_w.divisor() +
           index.w;
  }

  [[nodiscard]] std::int64_t stack_count() const {
    return Index3{stacks.divisor(), along_h.divisor(), along_w.divisor()}.volume();
  }
  [[nodiscard]] std::int64_t slice_count() const {
    return Index3{along_d, along_h.divisor(), along_w.divisor()}.volume() * phases.volume();
  }
};

}  // namespace voxfuse::detail
