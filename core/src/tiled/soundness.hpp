// Judges a box that Winograd's method has computed. An output's rounding error follows the size of
// the products. That is about 12 times the output for white noise, and far more where a large value
// cancels in rows that it does not reach, or in a channel whose kernel suppresses it.
#pragma once

#include "kernel/team.hpp"
#include "tiled/threads.hpp"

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

/// Sums of magnitudes as [value][thread]: each row's, their mean, and the products'. A count of
/// doubts follows.
struct Verdicts {
  static constexpr int mean = most_filter_outputs;
  static constexpr int products = mean + 1;

  const Tiling& tiling;
  float* values;

  /// Only `rows` of the outputs are voxels. `scale` keeps a loud channel from hiding the others.
  KOKKOS_FORCEINLINE_FUNCTION void note(int thread, float size, const Sums& outputs, int rows,
                                        float scale) const {
    // Smaller products may have lost bits to underflow, and larger ones to overflow.
    const bool is_in_range = size < 1e36F && (size > 1e-30F || size == 0);
    size = rows > 0 ? size * scale : 0;
    float total = 0;
    VOXFUSE_UNROLL
    for (int row = 0; row < most_filter_outputs; ++row) {
      const float of_row = row < rows ? size_of_strip(outputs[row]) * scale : 0;
      total += of_row;
      *at(row, thread) = row < rows ? of_row : size;
    }
    *at(mean, thread) = total / static_cast<float>(greater(rows, 1));
    *at(products, thread) = is_in_range || rows <= 0 ? size : HUGE_VALF;
    if (thread == 0) *doubts() = 0;
  }

  /// Each strip is judged over all its channels, and each channel over all its strips.
  template <class M, class Team>
  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION bool are_sound(const Team& team) const {
    const int strip_items = tiling.strip_count * (mean + 1);
    M::barrier(team);
    for_each_item<M>(team, strip_items + tiling.block_channels, [&](int item) {
      if (item < strip_items ? !strip_is_sound(item / (mean + 1), item % (mean + 1))
                             : !channel_is_sound(item - strip_items)) {
        Kokkos::atomic_add(doubts(), 1);
      }
    });
    M::barrier(team);
    return *doubts() == 0;
  }

 private:
  struct Balance {
    float size = 0;
    float outputs = 0;

    /// False for NaN and infinity too.
    [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION bool is_within(float ratio) const {
      return size - ratio * outputs <= 0;
    }
  };

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION float* at(int value, int thread) const {
    return values + (value * (filter_points * tiling.point_threads() + 2) + thread);
  }

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION int* doubts() const {
    return reinterpret_cast<int*>(at(verdict_values, 0));
  }

  KOKKOS_FORCEINLINE_FUNCTION void add(Balance& balance, int value, int point, int group,
                                       int strip) const {
    const int thread = Role::thread_of(tiling, point, group, strip);
    balance.size += *at(products, thread);
    balance.outputs += *at(value, thread);
  }

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION bool strip_is_sound(int strip, int value) const {
    constexpr float row_ratio = 90;
    Balance balance;
    VOXFUSE_KEEP_LOOP
    for (int group = 0; group < tiling.channel_groups.divisor(); ++group) {
      VOXFUSE_UNROLL
      for (int point = 0; point < filter_points; ++point) add(balance, value, point, group, strip);
    }
    return balance.is_within(value == mean ? tiling.magnification : row_ratio);
  }

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION bool channel_is_sound(int channel) const {
    Balance balance;
    VOXFUSE_KEEP_LOOP
    for (int strip = 0; strip < tiling.strip_count; ++strip) {
      add(balance, mean, channel % filter_points, channel / filter_points, strip);
    }
    // One channel is a small sample, so it gets more room.
    return balance.is_within(2 * tiling.magnification);
  }
};

}  // namespace voxfuse::detail::tiled
