// Weighs a box of one window's scores, adds what earlier windows left for it, and stores the sums
// or the position of the largest. A thread takes all channels of a few voxels of a row.
#pragma once

#include <cstdint>

#include "kernel/resample_kernel.hpp"

namespace voxfuse::detail {

/// A tensor whose axes may wrap around.
struct Ring {
  static constexpr int endless = INT32_MAX;

  TensorRef tensor{};
  Index3 start{};  ///< of the box
  Index3 lengths{endless, endless, endless};

  template <class Element>
  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION Element* at(int sample, int channel,
                                                        Index3 cell) const {
    const auto wrapped = [](int at, int length) { return at < length ? at : at - length; };
    return tensor.at<Element>(
        sample, channel,
        {wrapped(start.d + cell.d, lengths.d), wrapped(start.h + cell.h, lengths.h),
         wrapped(start.w + cell.w, lengths.w)});
  }
};

/// Factors of the windows' weights along one axis, from the box's start on, in the arithmetic's
/// type.
struct BlendAxis {
  const void* own;
  const void* all;  ///< for each position, those of the windows that cover it, or zeros
  int cover;        ///< entries for a position
};

struct BlendTiling {
  static constexpr int team_items = 128;
  static constexpr int run_on_host = 32;
  static constexpr int run_on_gpu = 4;

  int channels;
  int width;
  Divider runs;  ///< in a row
  Divider rows;
  Divider planes;
  std::int64_t items;
  int teams;
};

struct BlendArguments {
  static constexpr int most_addends = 4;

  BlendTiling tiling;
  TensorRef scores;
  BlendAxis d;
  BlendAxis h;
  BlendAxis w;
  Number least_weight;
  Number share;  ///< of this run, among the models and the mirror images
  Ring addends[most_addends]{};
  int addend_count = 0;
  Ring target{};
  bool takes_labels = false;
  int integer_bytes = 0;  ///< of the target's elements, if they are integers
};

template <class M, class T>
struct BlendKernel : BlendArguments {
  static constexpr int run = M::on_host ? BlendTiling::run_on_host : BlendTiling::run_on_gpu;

  struct Voxels {
    int sample;
    Index3 first;
    int step;
    int count;

    /// Past the row's end, the last again.
    [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION Index3 operator[](int i) const {
      return {first.d, first.h, first.w + lesser(i, count - 1) * step};
    }
  };

  template <class Team>
  KOKKOS_FORCEINLINE_FUNCTION void operator()(const Team& team) const {
    const std::int64_t first = std::int64_t{team.league_rank()} * BlendTiling::team_items;
    const auto count =
        static_cast<int>(lesser<std::int64_t>(tiling.items - first, BlendTiling::team_items));
    for_each_item<M>(team, count, [&](int item) { blend(voxels_of(first + item)); });
  }

  /// On a GPU, neighbouring threads take neighbouring voxels.
  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION Voxels voxels_of(std::int64_t item) const {
    const int first = peel_long(tiling.runs, item) * (M::on_host ? run : 1);
    const int row = peel_long(tiling.rows, item);
    const int plane = peel_long(tiling.planes, item);
    const int left = tiling.width - first;
    return {static_cast<int>(item),
            {plane, row, first},
            M::on_host ? 1 : tiling.runs.divisor(),
            lesser(M::on_host ? left : tiling.runs(left - 1).quotient + 1, run)};
  }

  KOKKOS_FORCEINLINE_FUNCTION void blend(const Voxels& voxels) const {
    T factors[run];
    T largest[run] = {};
    int labels[run] = {};
    VOXFUSE_UNROLL
    for (int i = 0; i < run; ++i) factors[i] = i < voxels.count ? factor_at(voxels[i]) : 0;
    VOXFUSE_KEEP_LOOP
    for (int channel = 0; channel < tiling.channels; ++channel) {
      T sums[run];
      read(Ring{scores}, voxels, channel, [&](int i, T x) { sums[i] = factors[i] * x; });
      VOXFUSE_KEEP_LOOP
      for (int addend = 0; addend < addend_count; ++addend)
        read(addends[addend], voxels, channel, [&](int i, T x) { sums[i] += x; });
      if (!takes_labels) {
        write(voxels, channel, sums);
        continue;
      }
      VOXFUSE_UNROLL
      for (int i = 0; i < run; ++i) {
        // NOLINTNEXTLINE(misc-redundant-expression): the first NaN wins and stays
        const bool wins = channel == 0 || (!(sums[i] <= largest[i]) && largest[i] == largest[i]);
        largest[i] = wins ? sums[i] : largest[i];
        labels[i] = wins ? channel : labels[i];
      }
    }
    if (!takes_labels) return;
    if (integer_bytes == 0) return write(voxels, 0, labels);
    if (integer_bytes == sizeof(std::int32_t)) return write_as<std::int32_t>(voxels, 0, labels);
    write_as<std::int64_t>(voxels, 0, labels);
  }

  /// Over all windows and runs they sum to 1, so the sums stay within the scores' range.
  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION T factor_at(Index3 cell) const {
    const auto own = [](const BlendAxis& axis, int at) {
      return static_cast<const T*>(axis.own)[at];
    };
    const auto other = [](const BlendAxis& axis, int at, int window) {
      return static_cast<const T*>(axis.all)[stride_times(at, axis.cover) + window];
    };
    const auto least = least_weight.as<T>();
    T total = 0;
    VOXFUSE_KEEP_LOOP
    for (int i = 0; i < d.cover; ++i) {
      VOXFUSE_KEEP_LOOP
      for (int j = 0; j < h.cover; ++j) {
        const T of_row = other(d, cell.d, i) * other(h, cell.h, j);
        VOXFUSE_KEEP_LOOP
        for (int k = 0; of_row > 0 && k < w.cover; ++k) {
          const T weight = of_row * other(w, cell.w, k);
          total += weight > 0 ? greater(weight, least) : 0;
        }
      }
    }
    return share.as<T>() * greater(own(d, cell.d) * own(h, cell.h) * own(w, cell.w), least) / total;
  }

  template <class Take>
  KOKKOS_FORCEINLINE_FUNCTION static void read(const Ring& from, const Voxels& voxels, int channel,
                                               const Take& take) {
    with_storage<T>(from.tensor.storage, [&](auto tag) {
      VOXFUSE_UNROLL
      for (int i = 0; i < run; ++i)
        take(i, widen<M>(*from.at<const Stored<decltype(tag)>>(voxels.sample, channel, voxels[i])));
    });
  }

  template <class Value>
  KOKKOS_FORCEINLINE_FUNCTION void write(const Voxels& voxels, int channel,
                                         const Value (&values)[run]) const {
    with_storage<T>(target.tensor.storage, [&](auto tag) {
      this->template write_as<Stored<decltype(tag)>>(voxels, channel, values);
    });
  }

  template <class Element, class Value>
  KOKKOS_FORCEINLINE_FUNCTION void write_as(const Voxels& voxels, int channel,
                                            const Value (&values)[run]) const {
    VOXFUSE_UNROLL
    for (int i = 0; i < run; ++i) {
      if (i < voxels.count)
        *target.at<Element>(voxels.sample, channel, voxels[i]) = narrow<M, Element>(values[i]);
    }
  }
};

}  // namespace voxfuse::detail
