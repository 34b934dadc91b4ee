// Reduces a five-axis window of a stored tensor for each output, in double. It joins the partials
// that slices left, and serves the pools and reductions that no slice can.
//
// Several lanes may share a window. Each leaves a partial in team scratch, and these join in order.
#pragma once

#include <cstdint>
#include <type_traits>

#include "kernel/storage.hpp"
#include "kernel/summary.hpp"
#include "kernel/team.hpp"

namespace voxfuse::detail {

struct WindowTiling {
  static constexpr int team_items = 128;
  static constexpr int scratch_bytes = team_items * sizeof(Partial<double>);

  WindowAxis axes[5]{};
  Divider outputs_along[5]{};
  Divider lanes_along[5]{};
  Divider lanes{};
  Divider team_outputs{};
  int copy_axis = 0;
  bool of_partials = false;
  std::int64_t outputs = 0;
  int teams = 0;
};

struct WindowArguments {
  WindowTiling tiling;
  Statistic statistic;
  TensorRef source;
  TensorRef target;
  const double* channel_scales;  ///< that the source lacks before a norm, if not null
  /// If not null, an `Affine` for each channel, whose scale, offset and slope follow a norm.
  const void* after_norm = nullptr;
};

/// One lane's share of a window, as a source. `Element` is T or Partial<T>.
template <class M, class Element>
struct WindowShare {
  const TensorRef& tensor;
  const Divider (&lanes)[5];
  int begin[5];
  int end[5];

  template <class T>
  KOKKOS_FORCEINLINE_FUNCTION static double in_double(T x) {
    return x;
  }
  template <class T>
  KOKKOS_FORCEINLINE_FUNCTION static Partial<double> in_double(Partial<T> x) {
    return {x.count, x.value, x.drift, x.deviation};
  }

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION std::int64_t offset(int n, int c, Index3 voxel) const {
    return stride_times(n, tensor.n) + stride_times(c, tensor.c) + tensor.offset(voxel);
  }

  /// Those of the elements, `step` apart, that `exists` picks by their number.
  template <int Count, class Test>
  KOKKOS_FORCEINLINE_FUNCTION void load(std::int64_t first, std::int64_t step, const Test& exists,
                                        Element (&loaded)[Count]) const {
    with_storage<Element>(tensor.storage, [&](auto tag) {
      const auto* const start = static_cast<const Stored<decltype(tag)>*>(tensor.data) + first;
      Stored<decltype(tag)> stored[Count] = {};
      VOXFUSE_UNROLL
      for (int i = 0; i < Count; ++i) {
        if (exists(i)) stored[i] = start[i * step];
      }
      VOXFUSE_UNROLL
      for (int i = 0; i < Count; ++i) loaded[i] = widen<M>(stored[i]);
    });
  }

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION double first() const {
    VOXFUSE_UNROLL
    for (int i = 0; i < 5; ++i) {
      if (begin[i] >= end[i]) return 0;
    }
    Element loaded[1];
    load(
        offset(begin[0], begin[1], {begin[2], begin[3], begin[4]}), 0, [](int) { return true; },
        loaded);
    return value_of(loaded[0]);
  }

  template <class Body>
  KOKKOS_FORCEINLINE_FUNCTION void for_each(const Body& body) const {
    const auto along = [&](int axis, const auto& inner) {
      VOXFUSE_KEEP_LOOP
      for (int i = begin[axis]; i < end[axis]; i += lanes[axis].divisor()) inner(i);
    };
    along(0, [&](int n) {
      along(1, [&](int c) {
        along(2, [&](int d) { along(3, [&](int h) { for_row(offset(n, c, {d, h, 0}), body); }); });
      });
    });
  }

  template <class Body>
  KOKKOS_FORCEINLINE_FUNCTION void for_row(std::int64_t row, const Body& body) const {
    const int step = lanes[4].divisor();
    // Four loads in flight, as a short pass mostly waits for them.
    VOXFUSE_KEEP_LOOP
    for (int w = begin[4]; w < end[4]; w += 4 * step) {
      const auto exists = [&](int i) { return i == 0 || w + i * step < end[4]; };
      Element loaded[4];
      load(row + stride_times(w, tensor.w), stride_times(step, tensor.w), exists, loaded);
      VOXFUSE_UNROLL
      for (int i = 0; i < 4; ++i) {
        if (exists(i)) body(in_double(loaded[i]));
      }
    }
  }
};

/// `MergesMoments` leaves out all but what a norm needs. Such a pass is so short that it mostly
/// waits for its own instructions.
template <class M, class T, bool MergesMoments>
struct WindowKernel : WindowArguments {
  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION Reducer reducer() const {
    return MergesMoments ? Reducer::moments : statistic.reducer;
  }

  template <class Team>
  KOKKOS_FORCEINLINE_FUNCTION void operator()(const Team& team) const {
    auto* const partials = team_scratch<double>(team, WindowTiling::scratch_bytes);
    const int lanes = tiling.lanes.divisor();
    const std::int64_t first = std::int64_t{team.league_rank()} * tiling.team_outputs.divisor();
    const auto outputs = static_cast<int>(
        lesser<std::int64_t>(tiling.outputs - first, tiling.team_outputs.divisor()));
    for_each_item<M>(team, WindowTiling::team_items, [&](int item) {
      // Neighbouring threads should read neighbours along w.
      const bool shares_rows = tiling.lanes_along[4].divisor() > 1;
      const Division parts = shares_rows ? tiling.lanes(item) : tiling.team_outputs(item);
      const int output = shares_rows ? parts.quotient : parts.remainder;
      const int lane = shares_rows ? parts.remainder : parts.quotient;
      if (output >= outputs) return;
      write_partial(partials + 4 * (output * lanes + lane),
                    MergesMoments || tiling.of_partials ? reduce<Partial<T>>(first + output, lane)
                                                        : reduce<T>(first + output, lane));
    });
    M::barrier(team);
    for_each_item<M>(team, outputs, [&](int output) {
      const PartialList<double> list{partials + 4 * output * lanes, 4, lanes};
      write(first + output, lanes == 1 ? list.at(0) : summarise<M, double>(reducer(), list));
    });
  }

  KOKKOS_FORCEINLINE_FUNCTION void locate(std::int64_t output, int (&index)[5]) const {
    VOXFUSE_UNROLL
    for (int i = 4; i >= 0; --i) {
      const Divider& outputs = tiling.outputs_along[i];
      if (MergesMoments && (i == 2 || i == 3)) {
        index[i] = 0;
        continue;
      }
      const std::int64_t rest = output <= INT32_MAX ? outputs(static_cast<int>(output)).quotient
                                                    : output / outputs.divisor();
      index[i] = static_cast<int>(output - rest * outputs.divisor());
      output = rest;
    }
  }

  template <class Element>
  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION Partial<double> reduce(std::int64_t output,
                                                                   int lane) const {
    int index[5];
    locate(output, index);
    WindowShare<M, Element> share{source, tiling.lanes_along, {}, {}};
    VOXFUSE_UNROLL
    for (int i = 4; i >= 0; --i) {
      const WindowAxis& axis = tiling.axes[i];
      const int start = index[i] * axis.stride - axis.padding;
      share.begin[i] = greater(start, 0) + tiling.lanes_along[i].peel(lane);
      share.end[i] = lesser(start + axis.size, axis.extent);
    }
    return summarise<M, double>(reducer(), share);
  }

  KOKKOS_FORCEINLINE_FUNCTION void write(std::int64_t output, Partial<double> total) const {
    int index[5];
    locate(output, index);
    if (statistic.outcome == Outcome::partial) {
      const auto value = static_cast<T>(total.value * statistic.scale);
      // What rounding takes from the pivot of moments goes to the drift.
      const double lost = reducer() == Reducer::moments ? total.value - value : 0;
      *target.at<Partial<T>>(index[0], index[1], {0, 0, index[4]}) = {
          static_cast<T>(total.count), value, static_cast<T>(total.drift + lost),
          static_cast<T>(total.deviation)};
      return;
    }
    const double scale = channel_scales ? channel_scales[index[1]] : 1;
    total.deviation *= scale;
    const bool exponentials = reducer() == Reducer::exponentials;
    const double centre = total.value + total.drift;
    double result = 1;
    if (statistic.outcome == Outcome::value) {
      result = exponentials ? centre + math::log(total.count) : centre * statistic.scale;
      if constexpr (!MergesMoments) result *= clipped_mean_factor(index);
    } else if (statistic.outcome == Outcome::normalising) {
      result =
          exponentials ? softmax_scale(total.count) : inverse_deviation<M>(total, statistic.eps);
    }
    // A constant channel gives zeros, however large its scale.
    if (channel_scales && is_finite(result)) {
      result = clamped<M, double>(result * scale, -largest_finite<T>(), largest_finite<T>());
    }
    VOXFUSE_KEEP_LOOP
    for (int copy = 0; copy < tiling.axes[tiling.copy_axis].copies; ++copy) {
      const auto at = [&](int i) {
        return index[i] * tiling.axes[i].copies + (i == tiling.copy_axis ? copy : 0);
      };
      const Index3 voxel{at(2), at(3), at(4)};
      if (statistic.outcome == Outcome::value) {
        with_storage<T>(target.storage, [&](auto tag) {
          using Element = Stored<decltype(tag)>;
          *target.at<Element>(at(0), at(1), voxel) = narrow<M, Element>(static_cast<T>(result));
        });
      } else {
        const Affine<T> after = after_norm ? static_cast<const Affine<T>*>(after_norm)[at(1)]
                                           : Affine<T>{0, 1, T(-0.0), 1};
        *target.at<Affine<T>>(at(0), at(1), voxel) = {static_cast<T>(-centre),
                                                      static_cast<T>(result * after.scale),
                                                      after.offset, after.slope};
      }
    }
  }

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION double clipped_mean_factor(
      const int (&index)[5]) const {
    double factor = 1;
    VOXFUSE_UNROLL
    for (int i = 0; i < 5; ++i) {
      const WindowAxis& axis = tiling.axes[i];
      if (axis.counted_end == 0) continue;
      const int start = index[i] * axis.stride - axis.padding;
      const int counted =
          lesser(start + axis.size, axis.counted_end) - greater(start, axis.counted_begin);
      factor *= static_cast<double>(axis.size) / counted;
    }
    return factor;
  }
};

}  // namespace voxfuse::detail
