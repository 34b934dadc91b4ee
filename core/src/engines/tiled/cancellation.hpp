// Compares each channel's products with its outputs over a box; see `winograd::most_cancellation`.
#pragma once

#include "engines/tiled/threads.hpp"
#include "kernel/team.hpp"

namespace voxfuse::detail::tiled {

KOKKOS_FORCEINLINE_FUNCTION float size_of_strip(const float (&row)[strip_voxels]) {
  float sum = math::fabs(row[0]);
  VOXFUSE_UNROLL
  for (int i = 1; i < strip_voxels; ++i) sum += math::fabs(row[i]);
  return sum;
}

KOKKOS_FORCEINLINE_FUNCTION float size_of_points(const Sums& points, const Gains& gains) {
  const auto pair = [&](int a, int b) {
    return size_of_strip(points[a]) + size_of_strip(points[b]);
  };
  return gains.ends * pair(0, 7) + pair(1, 2) + gains.half * pair(3, 4) + gains.two * pair(5, 6);
}

/// Its scratch is a count of channels that cancel, and then for each thread by how much its outputs
/// are larger than they must be.
struct Cancellation {
  const Tiling& tiling;
  float* scratch;

  /// `size` is that of the points. Only `rows` of the outputs are voxels.
  KOKKOS_FORCEINLINE_FUNCTION void note(int thread, float size, const Sums& outputs,
                                        int rows) const {
    float balance = 0;
    VOXFUSE_UNROLL
    for (int row = 0; row < most_filter_outputs; ++row) {
      if (row < rows) balance += tiling.magnification * size_of_strip(outputs[row]) - size;
    }
    scratch[1 + thread] = balance;
    if (thread == 0) *count() = 0;
  }

  template <class M, class Team>
  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION bool is_slight(const Team& team) const {
    M::barrier(team);
    for_each_item<M>(team, tiling.block_channels, [&](int channel) {
      float balance = 0;
      VOXFUSE_KEEP_LOOP
      for (int strip = 0; strip < tiling.strip_count; ++strip) {
        balance += scratch[1 + Role::thread_of(tiling, channel % filter_points,
                                               channel / filter_points, strip)];
      }
      if (balance < 0) Kokkos::atomic_add(count(), 1);
    });
    M::barrier(team);
    return *count() == 0;
  }

 private:
  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION int* count() const {
    return reinterpret_cast<int*>(scratch);
  }
};

}  // namespace voxfuse::detail::tiled
