// The end of every pass: the remaining steps on a slice, then a store, a pool and a reduction,
// as far as the program has them.
#pragma once

#include "kernel/interpreter.hpp"
#include "kernel/lines.hpp"
#include "kernel/pool_slice.hpp"
#include "kernel/reduce_slice.hpp"
#include "kernel/store_channels.hpp"

namespace voxfuse::detail {

/// Elementwise instructions that run between two barriers.
struct Segment {
  int first;
  int end;
  const TensorRef* source;  ///< read instead of the slice, if not null
  bool stores;
  bool fills_slice;
};

template <class M, bool WithRare, class Team, class T>
KOKKOS_FORCEINLINE_FUNCTION void run_segment(const Team& team, const Program& program,
                                             const Slice<T>& slice, const Segment& segment) {
  constexpr int rows = Column<T>::rows;
  const int columns = slice.run.columns;
  for_each_item<M>(team, divide_up(slice.channels, rows) * columns, [&](int item) {
    int first_row = 0;
    for (; item >= columns; item -= columns) first_row += rows;
    const Index3 cell = slice.run.cell(item);
    if (!slice.run.holds(cell)) return;
    const Column<T> column{slice.sample, slice.first_channel + first_row,
                           slice.channels - first_row, slice.run.voxel(cell)};
    T* const in_slice = slice.at(first_row, item);
    typename Column<T>::Values values = {};
    if (segment.source) {
      column.template load<M>(*segment.source, values);
    } else {
      update_each(values, [&](T, int row) { return in_slice[row * slice.pitch]; });
    }
    if (segment.first < segment.end) {
      run_on_column<M, WithRare>(program.instructions + segment.first,
                                 program.instructions + segment.end, column, values);
    }
    if (segment.fills_slice) {
      VOXFUSE_UNROLL
      for (int row = 0; row < rows; ++row) in_slice[row * slice.pitch] = values[row][0];
    }
    if (segment.stores) column.template store<M>(program.store, values);
  });
}

/// Call with the whole team once each thread has written its part of the slice, or with the
/// `source` to fill it from. A barrier must come before the scratch is written again.
/// `WithRare` adds the code of the instructions that are `is_rare`.
template <class M, bool WithRare = false, class Team, class T>
KOKKOS_FORCEINLINE_FUNCTION void finish(const Team& team, const Program& given,
                                        const Slice<T>& slice, const TensorRef* source = nullptr) {
  const Program& program = M::reread(given);
  const bool pools = program.pooling.target.data != nullptr;
  const bool reduces = pools || program.across != Across::nothing;
  const bool by_channels = stores_by_channels(program.store, slice);
  M::barrier(team);
  if (source || program.steps > program.register_steps || program.store.data) {
    VOXFUSE_KEEP_LOOP
    for (int step = program.register_steps;; source = nullptr) {
      const int first = step;
      while (step < program.steps && !is_line(program.instructions[step].op)) ++step;
      const bool is_last = step == program.steps;
      const bool changes = source || step > first;
      const bool is_read_again = !is_last || reduces || by_channels;
      const Segment segment{first, step, source, is_last && program.store.data && !by_channels,
                            changes && is_read_again};
      if (changes || segment.stores) {
        run_segment<M, WithRare>(team, M::reread(program), slice, segment);
        if (is_read_again) M::barrier(team);
      }
      if (is_last) break;
      run_on_lines<M>(team, program.instructions[step++], slice);
      M::barrier(team);
    }
  }
  if (by_channels) store_channels<M>(team, program.store, slice);
  if (pools) pool_slice<M>(team, program.pooling, slice);
  if (program.across == Across::channels) reduce_channels<M>(team, program, slice);
  if (program.across == Across::voxels) {
    if (pools || by_channels) M::barrier(team);
    reduce_voxels<M>(team, program, slice);
  }
}

}  // namespace voxfuse::detail
