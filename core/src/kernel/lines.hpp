// Steps that need a whole line of a slice: all channels of a voxel, or a row or a small volume
// of one channel.
#pragma once

#include "kernel/slice.hpp"
#include "kernel/summary.hpp"
#include "kernel/team.hpp"

namespace voxfuse::detail {

template <class T>
struct Line {
  T* values;
  int stride;
  int length;
  int start = 0;  ///< where a scan begins, so that neighbouring threads meet different banks

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION T first() const { return values[length / 2 * stride]; }
  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION int count() const { return length; }

  template <class Body>
  KOKKOS_FORCEINLINE_FUNCTION void for_each(const Body& body) const {
    VOXFUSE_UNROLL_BY_8
    for (int i = start; i < length; ++i) body(values[i * stride]);
    VOXFUSE_KEEP_LOOP
    for (int i = 0; i < start; ++i) body(values[i * stride]);
  }

  /// Four loads come before their stores, which the compiler must assume to overlap them.
  template <class Body>
  KOKKOS_FORCEINLINE_FUNCTION void update(const Body& body) const {
    int i = start;
    VOXFUSE_KEEP_LOOP
    for (; i + 4 <= length; i += 4) {
      T loaded[4];
      VOXFUSE_UNROLL
      for (int j = 0; j < 4; ++j) loaded[j] = values[(i + j) * stride];
      VOXFUSE_UNROLL
      for (int j = 0; j < 4; ++j) values[(i + j) * stride] = body(loaded[j]);
    }
    VOXFUSE_KEEP_LOOP
    for (; i < length + start; ++i) {
      T& value = values[(i < length ? i : i - length) * stride];
      value = body(value);
    }
  }
};

template <class M, class T>
KOKKOS_FORCEINLINE_FUNCTION void run_on_line(const Instruction& instruction, const Line<T>& line) {
  if (instruction.op == Op::line_softmax) {
    const Partial<T> total = exponentials_of<M, T>(line);
    const T scale = softmax_scale(total.count);
    line.update([&](T x) { return M::exp(x - total.value) * scale; });
  } else {
    const Partial<T> moments = moments_of<M, T>(line);
    const T scale = instruction.op == Op::line_centre
                        ? 1
                        : inverse_deviation<M>(moments, instruction.first.as<T>());
    line.update([&](T x) { return ((x - moments.value) - moments.drift) * scale; });
  }
}

/// One thread takes each line. The planner has made sure that the slice holds them whole.
template <class M, class Team, class T>
KOKKOS_FORCEINLINE_FUNCTION void run_on_lines(const Team& team, const Instruction& instruction,
                                              const Slice<T>& slice) {
  const VoxelRun& run = slice.run;
  const int pitch = run.grid.pitch.divisor();
  const int length = instruction.joins_rows ? run.columns : run.extents.w;
  const int rows = instruction.joins_rows ? 1 : run.grid.pitch(run.columns + pitch - 1).quotient;
  for_each_item<M>(
      team, instruction.along_row ? rows * slice.channels : run.columns, [&](int item) {
        int column = item;
        Line<T> line{slice.at(0, column), slice.pitch, slice.channels};
        if (instruction.along_row) {
          column = item / slice.channels * pitch;
          line = {slice.at(item % slice.channels, column), 1, length, lesser(item / 8 % 4, length)};
        }
        if (run.holds(run.cell(column))) run_on_line<M>(instruction, line);
      });
}

}  // namespace voxfuse::detail
