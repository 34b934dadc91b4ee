// Resizes, pads or gathers. Along each axis, a table gives every output position one source
// position, or two to blend, or none. A thread owns one column of outputs through a run of planes:
//
//   source planes    ... [lower] [upper] ...     each blended along w and h, and kept in a register
//   output planes        | | | | | | |           blends of the two
#pragma once

#include <cstdint>

#include "graph/lowered.hpp"
#include "kernel/program.hpp"
#include "kernel/storage.hpp"
#include "kernel/team.hpp"

namespace voxfuse::detail {

struct ResampleTiling {
  static constexpr int team_items = 128;
  static constexpr int run_planes = 16;

  int samples = 0;
  Index3 voxels{};
  int thread_channels = 1;  ///< or 4, which are aligned neighbours in both tensors
  Divider channels{};       ///< in units of those
  Divider runs{};
  Divider rows{};
  Divider columns{};
  bool channels_last = false;  ///< in the target, so neighbouring threads take channels
  std::int64_t items = 0;
  int teams = 0;
};

struct ResampleArguments {
  ResampleTiling tiling;
  TensorRef source;
  TensorRef target;
  const ResampleTap* taps[5];  ///< along n, c, d, h and w
  Number fill;
};

/// Takes the fastest digit off a number that may not fit an int.
KOKKOS_FORCEINLINE_FUNCTION int peel_long(const Divider& digit, std::int64_t& value) {
  const std::int64_t rest =
      value <= INT32_MAX ? digit(static_cast<int>(value)).quotient : value / digit.divisor();
  const auto remainder = static_cast<int>(value - rest * digit.divisor());
  value = rest;
  return remainder;
}

template <class T>
KOKKOS_FORCEINLINE_FUNCTION T blended(T first, T second, T weight) {
  return first * (1 - weight) + second * weight;
}

/// A position that blends nothing keeps its value, an infinite one too.
template <class T>
KOKKOS_FORCEINLINE_FUNCTION T blended(T first, T second, const ResampleTap& tap) {
  return tap.first == tap.second ? first : blended(first, second, tap.weight.as<T>());
}

template <class M, class T>
struct ResampleKernel : ResampleArguments {
  template <int Count>
  struct Values {
    T of[Count];
  };

  /// Of the four values that a thread blends in each plane.
  struct Corners {
    std::int64_t first;  ///< its offset in plane 0
    std::int64_t down;
    std::int64_t across;
    ResampleTap row;
    ResampleTap column;
  };

  template <class Team>
  KOKKOS_FORCEINLINE_FUNCTION void operator()(const Team& team) const {
    const std::int64_t first = std::int64_t{team.league_rank()} * ResampleTiling::team_items;
    const auto count =
        static_cast<int>(lesser<std::int64_t>(tiling.items - first, ResampleTiling::team_items));
    for_each_item<M>(team, count, [&](int item) {
      tiling.thread_channels == 1 ? march<1>(first + item) : march<4>(first + item);
    });
  }

  template <int Count>
  KOKKOS_FORCEINLINE_FUNCTION void march(std::int64_t item) const {
    int channel = tiling.channels_last ? peel_long(tiling.channels, item) : 0;
    const int w = peel_long(tiling.columns, item);
    const int h = peel_long(tiling.rows, item);
    const int begin = peel_long(tiling.runs, item) * ResampleTiling::run_planes;
    if (!tiling.channels_last) channel = peel_long(tiling.channels, item);
    channel *= Count;
    const auto sample = static_cast<int>(item);

    const int from_sample = taps[0][sample].first;
    const int from_channel = taps[1][channel].first;
    const ResampleTap row = taps[3][h];
    const ResampleTap column = taps[4][w];
    const bool is_outside = (from_sample | from_channel | row.first | column.first) < 0;
    const Corners corners{from_sample * source.n + from_channel * source.c + row.first * source.h +
                              column.first * source.w,
                          (row.second - row.first) * source.h,
                          (column.second - column.first) * source.w, row, column};
    with_storage<T>(target.storage, [&](auto tag) {
      write_column<Count>(target.at<Stored<decltype(tag)>>(sample, channel, {begin, h, w}), begin,
                          corners, is_outside);
    });
  }

  template <int Count, class Element>
  KOKKOS_FORCEINLINE_FUNCTION void write_column(Element* next, int begin, const Corners& corners,
                                                bool is_outside) const {
    int lower_plane = ResampleTap::fills;
    int upper_plane = ResampleTap::fills;
    Values<Count> lower{};
    Values<Count> upper{};
    const int end = lesser(begin + ResampleTiling::run_planes, tiling.voxels.d);
    VOXFUSE_KEEP_LOOP
    for (int d = begin; d < end; ++d) {
      const ResampleTap plane = taps[2][d];
      const bool fills = is_outside || plane.first == ResampleTap::fills;
      if (!fills && plane.first != lower_plane) {
        lower = plane.first == upper_plane ? upper : in_plane<Count>(plane.first, corners);
        lower_plane = plane.first;
      }
      if (!fills && plane.second != upper_plane) {
        upper = plane.second == lower_plane ? lower : in_plane<Count>(plane.second, corners);
        upper_plane = plane.second;
      }
      T values[Count];
      VOXFUSE_UNROLL
      for (int i = 0; i < Count; ++i)
        values[i] = fills ? fill.as<T>() : blended(lower.of[i], upper.of[i], plane);
      if constexpr (Count == 1) {
        *next = narrow<M, Element>(values[0]);
      } else {
        M::store(next, Packet<Element, Count>::template pack<M>(values));
      }
      M::advance(next, target.d);
    }
  }

  template <int Count>
  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION Values<Count> in_plane(int d,
                                                                   const Corners& corners) const {
    T values[4][Count];
    with_storage<T>(source.storage, [&](auto tag) {
      using Element = Stored<decltype(tag)>;
      const auto* const first =
          static_cast<const Element*>(source.data) + (corners.first + stride_times(d, source.d));
      VOXFUSE_UNROLL
      for (int i = 0; i < 4; ++i) {
        const Element* const corner = first + i / 2 * corners.down + i % 2 * corners.across;
        if constexpr (Count == 1) {
          values[i][0] = widen<M>(*corner);
        } else {
          Packet<Element, Count>::load(corner).template unpack<M>(values[i]);
        }
      }
    });
    Values<Count> result;
    VOXFUSE_UNROLL
    for (int i = 0; i < Count; ++i) {
      result.of[i] = blended(blended(values[0][i], values[1][i], corners.column),
                             blended(values[2][i], values[3][i], corners.column), corners.row);
    }
    return result;
  }
};

}  // namespace voxfuse::detail
