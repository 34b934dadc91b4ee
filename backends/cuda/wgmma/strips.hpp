// Lays cells (see cells.hpp) out as a line, so that a tap is only a shift of the address.
//
// A plane is cut into strips of columns. In a strip, position `row * pitch + column` holds an
// output, or the input under that output's first tap. A run is a fixed number of positions. It
// takes whole rows where the tail demands that, and may go on into the next plane of a small
// volume.
//
//   pitch 8, kernel 3:   input   0 x x x x x x x | 0 x x x x x x x | 0 ...   rows share a zero
//                        output  y y y y y y y . | y y y y y y y . |
#pragma once

#include <string>
#include <vector>

#include "cuda/wgmma/cells.hpp"
#include "engines/engine.hpp"
#include "kernel/slice.hpp"

namespace voxfuse::detail::cuda {

struct RunStart {
  Index3 origin;  ///< the first cell of its first row, or of its first plane if runs span planes
  int skip;       ///< positions from there to the run
  int number;     ///< within the sample
};

struct Strips {
  Index3 output{};
  Index3 cells{};
  Index3 step{};
  Index3 input_step{};
  Index3 last_place{};  ///< of the last cell, which may be cut short
  bool spans = false;   ///< runs go on from plane to plane
  int pair = 1;         ///< 2 if slices hold both places along w, side by side
  int width = 0;
  int run_stride = 0;   ///< positions from one run to the next
  int run_columns = 0;  ///< the positions that a run computes
  int halo = 0;         ///< positions that a run reads past the instruction's end
  RowMajor grid{};
  RowMajor slice_grid{};
  Divider origin_stride{};  ///< positions in a row, or in a plane if runs span planes
  Divider runs{};           ///< in one strip
  Divider strips{};

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION int planes() const { return spans ? 1 : cells.d; }
  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION int runs_in_sample() const {
    return planes() * runs.divisor() * strips.divisor();
  }

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION RunStart start(int plane, int run, int strip) const {
    const Division first = origin_stride(run * run_stride);
    return {{spans ? first.quotient : plane, spans ? 0 : first.quotient, strip * width},
            first.remainder,
            (plane * runs.divisor() + run) * strips.divisor() + strip};
  }

  /// The voxels at one place of a run's cells.
  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION VoxelRun voxels(const RunStart& start,
                                                            Index3 place) const {
    const auto left = [&](int Index3::*axis) {
      return cells.*axis - start.origin.*axis - (place.*axis > last_place.*axis ? 1 : 0);
    };
    const Index3 origin{start.origin.d * step.d + place.d, start.origin.h * step.h + place.h,
                        start.origin.w * step.w + place.w};
    const Index3 extents{spans ? left(&Index3::d) : lesser(left(&Index3::d), 1),
                         lesser(left(&Index3::h), grid.rows.divisor()),
                         lesser(pair * width, pair == 1 ? left(&Index3::w) : output.w - origin.w)};
    VoxelRun run{.grid = slice_grid,
                 .skip = pair * start.skip,
                 .extents = extents,
                 .origin = origin,
                 .step = {step.d, step.h, pair == 1 ? step.w : 1}};
    if (lesser(extents.d, lesser(extents.h, extents.w)) > 0) {
      const int end = run.column({extents.d - 1, extents.h - 1, extents.w});
      run.columns = greater(lesser(end, pair * run_columns), 0);
    }
    return run;
  }

  /// Where a position of a run reads, with `offset`: within the plane, or within the channel if
  /// runs span planes. Negative in zero padding.
  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION int input_at(const Loader& input, const RunStart& start,
                                                         int position, Index3 offset) const {
    const Division in_row = grid.pitch(start.skip + position);
    const Division in_plane = spans ? grid.rows(in_row.quotient) : Division{0, in_row.quotient};
    const int h = (start.origin.h + in_plane.remainder) * input_step.h + offset.h;
    const int w = (start.origin.w + in_row.remainder) * input_step.w + offset.w;
    if (!spans) return static_cast<int>(input.offset_in_plane(h, w));
    const int d = (start.origin.d + in_plane.quotient) * input_step.d + offset.d;
    return static_cast<int>(input.offset({d, h, w}));
  }
};

struct RunShape {
  int length;
  int pair;
  bool spans;
  int max_halo;
};

/// Ways to cut a plane, from wide strips to narrow ones.
std::vector<Strips> strip_choices(const Problem& problem, const Cells& cells,
                                  const RunShape& shape);

std::string describe(const Strips& strips);

}  // namespace voxfuse::detail::cuda
