// Each thread's part of a box, and the sums that it keeps from one barrier to the next.
#pragma once

#include "engines/tiled/tiling.hpp"
#include "kernel/interpreter.hpp"
#include "kernel/machine.hpp"

namespace voxfuse::detail::tiled {

using Sums = float[strip_channels][strip_voxels];

struct Role {
  int point;
  int channel_group;
  int strip;

  /// Two neighbours read the same weights, and the next two the same inputs, which lets a GPU
  /// serve them together.
  KOKKOS_FORCEINLINE_FUNCTION Role(const Tiling& tiling, int thread)
      : point(thread / 2),
        channel_group(tiling.channel_groups.peel(point)),
        strip(2 * tiling.strip_pairs.peel(point) + thread % 2) {}

  KOKKOS_FORCEINLINE_FUNCTION static int thread_of(const Tiling& tiling, int point,
                                                   int channel_group, int strip) {
    return point * tiling.point_threads() +
           2 * (strip / 2 * tiling.channel_groups.divisor() + channel_group) + strip % 2;
  }

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION bool is_idle(const Tiling& tiling) const {
    return point >= tiling.points || strip >= tiling.strip_count;
  }

  /// The channel of a row of the sums: a quad in each half of the block, for fewer bank conflicts.
  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION int channel(const Tiling& tiling, int row) const {
    return 4 * (channel_group + row / 4 * tiling.channel_groups.divisor()) + row % 4;
  }
};

/// On a GPU this is one thread's registers. A CPU core plays all threads in turn.
template <class M>
struct Threads {
  static constexpr int turns = gpu_team_size / M::team_size;

  Sums totals[turns];

  /// Calls `body(thread, role, totals)` for each thread that has a strip.
  template <class Team, class Body>
  KOKKOS_FORCEINLINE_FUNCTION void each(const Team& team, const Tiling& tiling, const Body& body) {
    for (int turn = 0; turn < turns; ++turn) {
      const int thread = M::afresh(team.team_rank()) + turn * M::team_size;
      const Role role(tiling, thread);
      if (!role.is_idle(tiling)) body(thread, role, totals[turn]);
    }
  }

  KOKKOS_FORCEINLINE_FUNCTION void clear() {
    for (Sums& sums : totals) update_each(sums, [](float, int) { return 0.0F; });
  }
};

KOKKOS_FORCEINLINE_FUNCTION void write_strip(float* aligned, const float* values) {
  quad_at(aligned) = {{values[0], values[1], values[2], values[3]}};
  quad_at(aligned + 4) = {{values[4], values[5], values[6], values[7]}};
}

}  // namespace voxfuse::detail::tiled
