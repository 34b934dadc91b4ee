// Samples a volume at the positions that a grid gives. A thread takes all channels of one voxel.
#pragma once

#include <cstdint>
#include <voxfuse/node_options.hpp>

#include "kernel/function_kernel.hpp"

namespace voxfuse::detail {

struct WarpTiling {
  static constexpr int team_items = 128;

  int channels;
  Divider planes;
  Divider rows;
  Divider columns;
  std::int64_t items;
  int teams;
};

struct WarpArguments {
  WarpTiling tiling;
  TensorRef source;
  TensorRef grid;  ///< its channels are x, y and z
  TensorRef target;
  Index3 extents;  ///< of the source
  bool is_flat;    ///< there is no z
  GridSample how;
};

template <class M, class T>
struct WarpKernel : WarpArguments {
  static constexpr int outside = -1;

  /// Along one axis.
  template <int Count>
  struct Taps {
    int at[Count];
    T weights[Count];
  };

  template <class Team>
  KOKKOS_FORCEINLINE_FUNCTION void operator()(const Team& team) const {
    for_own_items<M>(team, tiling.items, WarpTiling::team_items, [&](std::int64_t item) {
      const int w = peel_long(tiling.columns, item);
      const int h = peel_long(tiling.rows, item);
      const Index3 voxel{peel_long(tiling.planes, item), h, w};
      const auto sample = static_cast<int>(item);
      if (how.mode == GridSample::Mode::linear) return warp<2>(sample, voxel);
      how.mode == GridSample::Mode::cubic ? warp<4>(sample, voxel) : warp<1>(sample, voxel);
    });
  }

  template <int Count>
  KOKKOS_FORCEINLINE_FUNCTION void warp(int sample, Index3 voxel) const {
    bool is_known = true;
    const auto along = [&](int coordinate, int extent) {
      T given = 0;
      with_storage<T>(grid.storage, [&](auto tag) {
        given = widen<M>(*grid.at<const Stored<decltype(tag)>>(sample, coordinate, voxel));
      });
      return taps_at<Count>(given, extent, is_known);
    };
    const Taps<Count> w = along(0, extents.w);
    const Taps<Count> h = along(1, extents.h);
    const Taps<Count> d = is_flat ? only_plane<Count>() : along(2, extents.d);
    VOXFUSE_KEEP_LOOP
    for (int channel = 0; channel < tiling.channels; ++channel) {
      T sum = 0;
      with_storage<T>(source.storage, [&](auto tag) {
        const auto* const volume = source.at<const Stored<decltype(tag)>>(sample, channel);
        sum = blend(d, source.d, [&](std::int64_t plane) {
          const auto of_row = [&](std::int64_t row) {
            return blend(w, source.w,
                         [&](std::int64_t at) { return widen<M>(volume[plane + row + at]); });
          };
          M::hold_loads();
          return blend(h, source.h, of_row);
        });
      });
      with_storage<T>(target.storage, [&](auto tag) {
        using Element = Stored<decltype(tag)>;
        *target.at<Element>(sample, channel, voxel) =
            narrow<M, Element>(is_known ? sum : not_a_number<T>());
      });
    }
  }

  template <int Count, class ValueAt>
  KOKKOS_FORCEINLINE_FUNCTION static T blend(const Taps<Count>& taps, std::int64_t stride,
                                             const ValueAt& value_at) {
    T sum = 0;
    VOXFUSE_UNROLL
    for (int i = 0; i < Count; ++i) {
      if (taps.at[i] != outside)
        sum += taps.weights[i] * value_at(stride_times(taps.at[i], stride));
    }
    return sum;
  }

  template <int Count>
  KOKKOS_FORCEINLINE_FUNCTION static Taps<Count> only_plane() {
    Taps<Count> taps{};
    VOXFUSE_UNROLL
    for (int i = 0; i < Count; ++i) taps.at[i] = i == 0 ? 0 : outside;
    taps.weights[0] = 1;
    return taps;
  }

  /// As in PyTorch, a cubic blend pads each tap, and the others the position.
  template <int Count>
  KOKKOS_FORCEINLINE_FUNCTION Taps<Count> taps_at(T given, int extent, bool& is_known) const {
    const auto length = static_cast<T>(extent);
    T x = how.align_corners ? (given + 1) / 2 * (length - 1) : ((given + 1) * length - 1) / 2;
    if (Count < 4) x = padded(x, length);
    is_known = is_known && !math::isnan(x);
    const T first = Count == 1 ? nearest_even(x) : math::floor(x) - (Count == 4 ? 1 : 0);
    const T rest = x - math::floor(x);
    Taps<Count> taps;
    VOXFUSE_UNROLL
    for (int i = 0; i < Count; ++i) {
      const T at =
          Count == 4 ? padded(first + static_cast<T>(i), length) : first + static_cast<T>(i);
      taps.at[i] = at >= 0 && at < length ? lesser(static_cast<int>(at), extent - 1) : outside;
      taps.weights[i] =
          Count == 1
              ? 1
              : (Count == 2 ? (i == 0 ? 1 - rest : rest)
                            : cubic_weight(math::fabs(static_cast<T>(i - 1) - rest), T(-0.75)));
    }
    return taps;
  }

  /// NaN stays.
  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION T padded(T x, T length) const {
    if (how.padding == GridSample::Padding::zeros) return x;
    const T start = how.align_corners ? 0 : T(-0.5);
    const T span = how.align_corners ? length - 1 : length;
    if (how.padding == GridSample::Padding::reflection && span > 0 &&
        !(x >= start && x <= start + span)) {
      const T turned = math::fmod(math::fabs(x - start), 2 * span);
      x = (turned > span ? 2 * span - turned : turned) + start;
    }
    return x < 0 ? 0 : (x > length - 1 ? length - 1 : x);
  }
};

}  // namespace voxfuse::detail
