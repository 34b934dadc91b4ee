// Lays a plane of a stride-1 layer out as a line, so that a tap is only a shift of the address.
//
// A plane is cut into strips of columns. In a strip, position `row * pitch + column` holds an
// output, or the input under that output's first tap. A run is a fixed number of positions,
// and takes whole rows where the tail demands that.
//
//   pitch 8, kernel 3:   input   0 x x x x x x x | 0 x x x x x x x | 0 ...   rows share a zero
//                        output  y y y y y y y . | y y y y y y y . |
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "engine.hpp"
#include "kernel/slice.hpp"

namespace voxfuse::detail::cuda {

struct Strips {
  Index3 output{};
  Index3 kernel{};
  Index3 dilation{};
  Index3 first_tap{};  ///< the offset from an output to the input under its first tap
  int width = 0;
  int run_stride = 0;  ///< positions from one run to the next
  int run_rows = 0;    ///< the most that a run touches
  int run_length = 0;
  int halo = 0;  ///< positions that a run reads past its end
  RowMajor grid{};
  Divider runs{};  ///< in one strip
  Divider strips{};

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION int runs_in_plane() const {
    return runs.divisor() * strips.divisor();
  }

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION VoxelRun run(int plane, int strip, int index) const {
    const int first = index * run_stride;
    const Division start = grid.pitch(first);
    const int strip_width = lesser(width, output.w - strip * width);
    const int end = (output.h - 1) * grid.pitch.divisor() + strip_width;
    return {.grid = grid,
            .skip = start.remainder,
            .extents = {1, lesser(run_rows, output.h - start.quotient), strip_width},
            .columns = greater(lesser(end - first, lesser(run_stride, run_length)), 0),
            .origin = {plane, start.quotient, strip * width}};
  }

  /// Where the input at a position of this run lies in its plane; negative in zero padding.
  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION std::int64_t offset_in_plane(const Loader& input,
                                                                         const VoxelRun& run,
                                                                         int position) const {
    const Division place = grid.pitch(run.skip + position);
    return input.offset_in_plane(run.origin.h + place.quotient + first_tap.h,
                                 run.origin.w + place.remainder + first_tap.w);
  }
};

/// Why strips cannot serve this problem; empty if they can.
std::string strip_refusal(const Problem& problem);

/// Ways to cut a plane, from wide strips to narrow ones, none with a halo above `max_halo`.
std::vector<Strips> strip_choices(const Problem& problem, int run_length, int max_halo);

std::string describe(const Strips& strips);

}  // namespace voxfuse::detail::cuda
