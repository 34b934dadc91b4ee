// Adds a slice to the pool windows that it touches.
#pragma once

#include "kernel/slice.hpp"
#include "kernel/summary.hpp"
#include "kernel/team.hpp"

namespace voxfuse::detail {

/// Along one axis, the cells of a slice that lie in one of its windows.
struct WindowPart {
  int begin;
  int output;
  int cells;
  bool opens;  ///< holds the window's first voxel

  KOKKOS_FORCEINLINE_FUNCTION WindowPart(const Pooling::Axis& axis, int window, int origin,
                                         int extent)
      : begin(window * axis.cells),
        output(axis.size(origin).quotient + window * axis.advance),
        cells(output < axis.outputs ? lesser(axis.cells, extent - begin) : 0),
        opens(axis.size(origin).remainder == 0) {}
};

/// Joins a window's cells, for `Rows` channels from `values` on, with what the target holds.
template <class M, int Rows, class Fold, class T>
KOKKOS_FORCEINLINE_FUNCTION void pool_window(const Pooling& pooling, const Slice<T>& slice,
                                             Index3 extents, const T* values, T* target,
                                             int channels, bool opens) {
  // Loaded first and joined last, so that the scan hides the latency.
  T earlier[Rows];
  T totals[Rows];
  VOXFUSE_UNROLL
  for (int row = 0; row < Rows; ++row) totals[row] = earlier[row] = Fold::template start<T>();
  if (!opens) {
    visit_channels<M, Rows>(target, pooling.target.c, channels,
                            [&](int row, T x) { earlier[row] = x; });
  }
  const T scale = pooling.scale.as<T>();
  const int pitch = slice.run.grid.pitch.divisor();
  VOXFUSE_KEEP_LOOP
  for (int d = 0; d < extents.d; ++d, values += pitch * slice.run.grid.rows.divisor()) {
    VOXFUSE_KEEP_LOOP
    for (int h = 0; h < extents.h; ++h) {
      VOXFUSE_KEEP_LOOP
      for (int column = h * pitch; column < h * pitch + extents.w; ++column) {
        VOXFUSE_UNROLL
        for (int row = 0; row < Rows; ++row) {
          // Scaling each value keeps a mean in range where the sum is not.
          const T x = values[row * slice.pitch + column];
          totals[row] = Fold::join(totals[row], Fold::sums ? x * scale : x);
        }
      }
    }
  }
  visit_channels<M, Rows>(target, pooling.target.c, channels,
                          [&](int row, T& x) { x = Fold::join(earlier[row], totals[row]); });
}

template <class M, class Team, class T>
KOKKOS_FORCEINLINE_FUNCTION void pool_slice(const Team& team, const Pooling& pooling,
                                            const Slice<T>& slice) {
  // Windows are few, so half as many channels as in a `Column` keep more threads busy.
  constexpr int rows = slice_row_unit(sizeof(T)) / 2;
  const VoxelRun& run = slice.run;
  const int items = divide_up(slice.channels, rows) * pooling.window_count.divisor();
  for_each_item<M>(team, items, [&](int item) {
    const Index3 window = pooling.windows.cell(pooling.window_count.peel(item));
    const WindowPart d(pooling.d, window.d, run.origin.d, run.extents.d);
    const WindowPart h(pooling.h, window.h, run.origin.h, run.extents.h);
    const WindowPart w(pooling.w, window.w, run.origin.w, run.extents.w);
    if (lesser(d.cells, lesser(h.cells, w.cells)) <= 0) return;
    const int first_row = item * rows;
    const T* values = slice.at(first_row, run.column({d.begin, h.begin, w.begin}));
    T* const target = pooling.target.at<T>(slice.sample, slice.first_channel + first_row,
                                           {d.output, h.output, w.output});
    with_fold<M>(pooling.reducer, [&](auto fold) {
      pool_window<M, rows, decltype(fold)>(pooling, slice, {d.cells, h.cells, w.cells}, values,
                                           target, slice.channels - first_row,
                                           d.opens && h.opens && w.opens);
    });
  });
}

}  // namespace voxfuse::detail
