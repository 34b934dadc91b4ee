// The end of every pass: the remaining steps on a slice, then a store, a reduction or both.
#pragma once

#include "kernel/interpreter.hpp"
#include "kernel/reduce_slice.hpp"

namespace voxfuse::detail {

/// Channels that share the work of locating a voxel, while leaving items for every thread.
inline constexpr int column_channels = 16;

template <class T>
KOKKOS_FORCEINLINE_FUNCTION void store(const Column<T>& column, const TensorRef& tensor) {
  T* target = tensor.at<T>(column.sample, column.first_channel, column.voxel);
  if (column.channels == column_channels) {
    // All loads first: the compiler cannot know that the stores leave scratch alone.
    T values[column_channels];
    VOXFUSE_UNROLL
    for (int row = 0; row < column_channels; ++row) values[row] = column.values[row * column.pitch];
    VOXFUSE_UNROLL
    for (int row = 0; row < column_channels; ++row) target[row * tensor.c] = values[row];
  } else {
    for (int row = 0; row < column.channels; ++row) {
      target[row * tensor.c] = column.values[row * column.pitch];
    }
  }
}

template <class Team, class T>
KOKKOS_FORCEINLINE_FUNCTION void run_and_store(const Team& team, const Program& program,
                                               const Slice<T>& slice) {
  const int columns = slice.run.columns;
  for_each_item(team, divide_up(slice.channels, column_channels) * columns, [&](int item) {
    int row = 0;
    for (; item >= columns; item -= columns) row += column_channels;
    const Index3 cell = slice.run.cell(item);
    if (!slice.run.holds(cell)) return;
    const Column<T> column{.values = slice.at(row, item),
                           .pitch = slice.pitch,
                           .sample = slice.sample,
                           .first_channel = slice.first_channel + row,
                           .channels = lesser(slice.channels - row, column_channels),
                           .voxel = slice.run.voxel(cell)};
    VOXFUSE_KEEP_LOOP
    for (int step = program.register_steps; step < program.steps; ++step) {
      run_in_scratch(program.instructions[step], column);
    }
    if (program.store.data) store(column, program.store);
  });
}

/// Call with the whole team once each thread has written its part of the slice. A barrier must
/// come before the scratch is written again.
template <class Team, class T>
KOKKOS_FORCEINLINE_FUNCTION void finish(const Team& team, const Program& program,
                                        const Slice<T>& slice) {
  team.team_barrier();
  if (program.steps > program.register_steps || program.store.data) {
    run_and_store(team, program, slice);
    if (program.across != Across::nothing) team.team_barrier();
  }
  if (program.across == Across::channels) reduce_channels(team, program, slice);
  if (program.across == Across::voxels) reduce_voxels(team, program, slice);
}

}  // namespace voxfuse::detail
