// Partial results of a reduction, and the one merge that joins them at every level.
#pragma once

#include <cmath>

#include "kernel/indexing.hpp"
#include "kernel/program.hpp"

namespace voxfuse::detail {

struct Summary {
  double count = 0;
  double value = 0;     ///< the sum, the extreme or the mean
  double variance = 0;  ///< M2 / count
};

/// A summary in the tensor's own type: count, value, what rounding took from the value, and the
/// standard deviation, which unlike the variance cannot overflow.
template <class T>
using Partial = Quad<T>;

template <class T>
KOKKOS_FORCEINLINE_FUNCTION bool is_finite(T x) {
  return x * 0 == 0;
}

template <class T>
KOKKOS_FORCEINLINE_FUNCTION Partial<T> to_partial(const Summary& summary) {
  const auto value = static_cast<T>(summary.value);
  return {{static_cast<T>(summary.count), value,
           is_finite(value) ? static_cast<T>(summary.value - value) : 0,
           static_cast<T>(math::sqrt(summary.variance))}};
}

template <class T>
KOKKOS_FORCEINLINE_FUNCTION Summary to_summary(const Partial<T>& partial) {
  const double deviation = partial.lane[3];
  return {partial.lane[0], static_cast<double>(partial.lane[1]) + partial.lane[2],
          deviation * deviation};
}

/// Sum, max and min as a start value and a way to join two values. All three keep NaN.
template <Reducer Kind>
struct Fold {
  template <class T>
  KOKKOS_FORCEINLINE_FUNCTION static T start() {
    if (Kind == Reducer::sum) return 0;
    return static_cast<T>(Kind == Reducer::max ? -HUGE_VALF : HUGE_VALF);
  }

  template <class T>
  KOKKOS_FORCEINLINE_FUNCTION static T join(T total, T x) {
    if (Kind == Reducer::sum) return total + x;
    const bool wins = Kind == Reducer::max ? x > total : x < total;
    return wins || x != x ? x : total;  // NOLINT(misc-redundant-expression): tests for NaN
  }
};

template <class Body>
KOKKOS_FORCEINLINE_FUNCTION auto with_fold(Reducer reducer, const Body& body) {
  if (reducer == Reducer::max) return body(Fold<Reducer::max>{});
  if (reducer == Reducer::min) return body(Fold<Reducer::min>{});
  return body(Fold<Reducer::sum>{});
}

/// Joins the summaries that `for_each` passes to its argument, in that order.
template <class ForEach>
KOKKOS_FORCEINLINE_FUNCTION Summary merge(Reducer reducer, const ForEach& for_each) {
  Summary total;
  if (reducer != Reducer::moments) {
    total.value = with_fold(reducer, [&](auto fold) {
      auto value = fold.template start<double>();
      for_each([&](const Summary& part) { value = fold.join(value, part.value); });
      return value;
    });
    return total;
  }
  for_each([&](const Summary& part) {
    total.count += part.count;
    total.value += part.count * part.value;
  });
  if (total.count == 0) return total;
  const double share = 1 / total.count;
  total.value *= share;
  // A second sweep around the mean, so that a large mean cancels nothing.
  double drift = 0;
  for_each([&](const Summary& part) {
    const double offset = part.value - total.value;
    drift += part.count * offset;
    total.variance += part.count * (part.variance + offset * offset);
  });
  drift *= share;
  if (is_finite(drift)) total.value += drift;
  total.variance = greater(total.variance * share - drift * drift, 0.0);
  return total;
}

/// Turns a finished summary into the values that later steps read.
struct Statistic {
  Reducer reducer = Reducer::sum;
  double scale = 1;
  double eps = 0;
  TensorRef value{};
  TensorRef inverse_deviation{};  ///< moments only

  template <class T>
  KOKKOS_FORCEINLINE_FUNCTION void write(const Summary& summary, int sample, int channel,
                                         Index3 voxel) const {
    *value.at<T>(sample, channel, voxel) = static_cast<T>(summary.value * scale);
    if (inverse_deviation.data) {
      *inverse_deviation.at<T>(sample, channel, voxel) =
          static_cast<T>(1 / math::sqrt(summary.variance + eps));
    }
  }
};

}  // namespace voxfuse::detail
