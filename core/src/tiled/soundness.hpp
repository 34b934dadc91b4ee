// Judges a box that Winograd's method has computed. An output's rounding error follows the size of
// the products. That is about 12 times the output for white noise, and far more where a large value
// cancels in rows that it does not reach.
#pragma once

#include "kernel/team.hpp"
#include "tiled/threads.hpp"

namespace voxfuse::detail::tiled {

/// Sums of magnitudes as [value][thread]: each row's, and the products'. Then a count of doubts.
struct Verdicts {
  static constexpr int products = most_filter_outputs;

  const Tiling& tiling;
  float* values;

  KOKKOS_FORCEINLINE_FUNCTION void note_products(int thread, const Sums& points) const {
    const Gains& gains = tiling.gains;
    const auto pair = [&](int a, int b) { return size_of(points[a]) + size_of(points[b]); };
    *at(products, thread) =
        gains.ends * pair(0, 7) + pair(1, 2) + gains.half * pair(3, 4) + gains.two * pair(5, 6);
    if (thread == 0) *doubts() = 0;
  }

  KOKKOS_FORCEINLINE_FUNCTION void note_outputs(int thread, const Sums& rows) const {
    VOXFUSE_UNROLL
    for (int row = 0; row < most_filter_outputs; ++row) *at(row, thread) = size_of(rows[row]);
  }

  /// Each strip is judged over all its channels. `extents` are the box's voxels.
  template <class M, class Team>
  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION bool are_sound(const Team& team, Index3 extents) const {
    M::barrier(team);
    for_each_item<M>(team, tiling.strip_count * verdict_values, [&](int item) {
      *at(item % verdict_values, first_thread(item / verdict_values)) =
          total(item % verdict_values, item / verdict_values);
    });
    M::barrier(team);
    for_each_item<M>(team, tiling.strip_count, [&](int strip) {
      const Index3 place = tiling.strips.cell(strip);
      const int rows = lesser(extents.h - place.h * tiling.strip_rows, tiling.strip_rows);
      if (place.d >= extents.d || rows <= 0 || place.w * strip_voxels >= extents.w) return;
      if (!is_sound(first_thread(strip), rows)) Kokkos::atomic_add(doubts(), 1);
    });
    M::barrier(team);
    return *doubts() == 0;
  }

 private:
  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION float* at(int value, int thread) const {
    return values + (value * (filter_points * tiling.point_threads() + 2) + thread);
  }

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION int* doubts() const {
    return reinterpret_cast<int*>(at(verdict_values, 0));
  }

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION int first_thread(int strip) const {
    return strip / 2 * 2 * tiling.channel_groups.divisor() + strip % 2;
  }

  KOKKOS_FORCEINLINE_FUNCTION static float size_of(const float (&row)[strip_voxels]) {
    float sum = math::fabs(row[0]);
    VOXFUSE_UNROLL
    for (int i = 1; i < strip_voxels; ++i) sum += math::fabs(row[i]);
    return sum;
  }

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION float total(int value, int strip) const {
    const float* const first = at(value, first_thread(strip));
    float sum = 0;
    VOXFUSE_KEEP_LOOP
    for (int group = 0; group < tiling.channel_groups.divisor(); ++group) {
      VOXFUSE_UNROLL
      for (int point = 0; point < filter_points; ++point) {
        sum += first[2 * group + point * tiling.point_threads()];
      }
    }
    return sum;
  }

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION bool is_sound(int thread, int rows) const {
    constexpr float row_ratio = 90;
    constexpr float least_size = 1e-30F;  // smaller products may have lost bits to underflow
    constexpr float most_size = 1e36F;
    const float size = *at(products, thread);
    bool sound = size < most_size && (size > least_size || size == 0);
    float outputs = 0;
    VOXFUSE_KEEP_LOOP
    for (int row = 0; row < rows; ++row) {
      outputs += *at(row, thread);
      sound = sound && size <= row_ratio * *at(row, thread);
    }
    return sound && static_cast<float>(rows) * size <= tiling.magnification * outputs;
  }
};

}  // namespace voxfuse::detail::tiled
