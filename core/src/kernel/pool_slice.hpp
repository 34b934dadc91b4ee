// Adds a slice to the pool windows that it touches.
#pragma once

#include "kernel/slice.hpp"
#include "kernel/summary.hpp"
#include "kernel/team.hpp"

namespace voxfuse::detail {

/// Along one axis, the cells of a slice that lie in one of its windows.
struct WindowPart {
  int begin;
  int end;
  int output;
  bool opens;  ///< holds the window's first voxel

  KOKKOS_FORCEINLINE_FUNCTION WindowPart(const Pooling::Axis& axis, int window, int origin,
                                         int cells)
      : begin(window * axis.cells),
        end(lesser(begin + axis.cells, cells)),
        output(axis.size(origin).quotient + window * axis.advance),
        opens(axis.size(origin).remainder == 0) {
    if (output >= axis.outputs) end = begin;
  }

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION bool empty() const { return end <= begin; }
};

template <class M, class Team, class T>
KOKKOS_FORCEINLINE_FUNCTION void pool_slice(const Team& team, const Pooling& pooling,
                                            const Slice<T>& slice) {
  constexpr int rows = slice_row_unit;
  const VoxelRun& run = slice.run;
  const int items = divide_up(slice.channels, rows) * pooling.window_count.divisor();
  for_each_item<M>(team, items, [&](int item) {
    const Index3 window = pooling.windows.cell(pooling.window_count.peel(item));
    const WindowPart d(pooling.d, window.d, run.origin.d, run.extents.d);
    const WindowPart h(pooling.h, window.h, run.origin.h, run.extents.h);
    const WindowPart w(pooling.w, window.w, run.origin.w, run.extents.w);
    if (d.empty() || h.empty() || w.empty()) return;
    const int first_row = item * rows;
    const int channels = slice.channels - first_row;
    T* const target = pooling.target.at<T>(slice.sample, slice.first_channel + first_row,
                                           {d.output, h.output, w.output});
    const bool opens = d.opens && h.opens && w.opens;
    const T scale = pooling.scale.as<T>();

    with_fold<M>(pooling.reducer, [&](auto fold) {
      // Loaded first and joined last, so that the sweep hides the latency.
      T earlier[rows];
      T totals[rows];
      VOXFUSE_UNROLL
      for (int row = 0; row < rows; ++row) {
        totals[row] = earlier[row] = fold.template start<T>();
        if (!opens && row < channels) earlier[row] = target[row * pooling.target.c];
      }
      VOXFUSE_KEEP_LOOP
      for (Index3 cell{d.begin, h.begin, w.begin}; cell.d < d.end;) {
        const T* values = slice.at(first_row, run.column(cell));
        VOXFUSE_UNROLL
        for (int row = 0; row < rows; ++row) {
          // Scaling each value keeps a mean in range where the sum is not.
          const T x = values[row * slice.pitch];
          totals[row] = fold.join(totals[row], fold.sums ? x * scale : x);
        }
        if (++cell.w < w.end) continue;
        cell.w = w.begin;
        if (++cell.h < h.end) continue;
        cell.h = h.begin;
        ++cell.d;
      }
      VOXFUSE_UNROLL
      for (int row = 0; row < rows; ++row) {
        if (row < channels) target[row * pooling.target.c] = fold.join(earlier[row], totals[row]);
      }
    });
  });
}

}  // namespace voxfuse::detail
