// Partial results of a reduction, and the one way to form and join them at every level.
//
// A source has `for_each(body)`, which passes values or partials in a fixed order, and `first()`,
// a value among or near them. It may have `count()`, where that is cheaper than counting, and
// `add_to(sums)`, where it can sum its offsets with vectors.
#pragma once

#include <cfloat>
#include <cmath>
#include <type_traits>

#include "kernel/functions.hpp"
#include "kernel/program.hpp"

namespace voxfuse::detail {

template <class T>
struct alignas(16) Partial {
  T count = 0;      ///< of the values, or the sum of their exponentials
  T value = 0;      ///< the sum, the extreme, or a value near the mean
  T drift = 0;      ///< the mean less `value`
  T deviation = 0;  ///< which, unlike the variance, cannot overflow
};

template <class T>
KOKKOS_FORCEINLINE_FUNCTION constexpr T largest_finite() {
  return static_cast<T>(std::is_same_v<T, float> ? FLT_MAX : DBL_MAX);
}

template <class T>
KOKKOS_FORCEINLINE_FUNCTION bool is_finite(T x) {
  return x * 0 == 0;
}

template <class T>
KOKKOS_FORCEINLINE_FUNCTION T value_of(T x) {
  return x;
}
template <class T>
KOKKOS_FORCEINLINE_FUNCTION T value_of(const Partial<T>& part) {
  return part.value;
}

template <class T>
KOKKOS_FORCEINLINE_FUNCTION T count_of(T /*x*/) {
  return 1;
}
template <class T>
KOKKOS_FORCEINLINE_FUNCTION T count_of(const Partial<T>& part) {
  return part.count;
}

/// Sum, max and min as a start value and a way to join two values. All three keep NaN.
template <class M, Reducer Kind>
struct Fold {
  static constexpr bool sums = Kind == Reducer::sum;

  template <class T>
  KOKKOS_FORCEINLINE_FUNCTION static T start() {
    if (sums) return 0;
    return static_cast<T>(Kind == Reducer::max ? -HUGE_VALF : HUGE_VALF);
  }

  template <class T>
  KOKKOS_FORCEINLINE_FUNCTION static T join(T total, T x) {
    if (sums) return total + x;
    return Kind == Reducer::max ? M::max(total, x) : M::min(total, x);
  }

  template <class T, class Source>
  KOKKOS_FORCEINLINE_FUNCTION static T of(const Source& source) {
    T total = start<T>();
    source.for_each([&](const auto& part) { total = join<T>(total, value_of(part)); });
    return total;
  }
};

template <class M, class Body>
KOKKOS_FORCEINLINE_FUNCTION auto with_fold(Reducer reducer, const Body& body) {
  if (reducer == Reducer::max) return body(Fold<M, Reducer::max>{});
  if (reducer == Reducer::min) return body(Fold<M, Reducer::min>{});
  return body(Fold<M, Reducer::sum>{});
}

/// Where sums of squares stop being sound, and a power of two that brings them back.
template <class T>
struct SquareRange {
  static constexpr bool narrow = std::is_same_v<T, float>;
  static constexpr auto rescale = static_cast<T>(narrow ? 0x1p70 : 0x1p600);
  static constexpr auto huge = static_cast<T>(narrow ? 1e37 : 1e300);
  static constexpr auto tiny = static_cast<T>(narrow ? 1e-30 : 1e-280);
  static constexpr auto outweighing_eps = static_cast<T>(narrow ? 1e-22 : 1e-260);
  /// Offsets from a larger pivot are zero, or too large for their squares to be tiny.
  static constexpr auto small_pivot = static_cast<T>(narrow ? 1e-5 : 1e-100);
};

/// Sums of offsets from a pivot, in units of 1 / scale.
template <class T>
struct OffsetSums {
  T scale = 1;
  T scaled_pivot = 0;
  T count = 0;
  T offsets = 0;
  T squares = 0;

  KOKKOS_FORCEINLINE_FUNCTION void add(T x) {
    const T offset = x * scale - scaled_pivot;
    count += 1;
    offsets += offset;
    squares += offset * offset;
  }

  KOKKOS_FORCEINLINE_FUNCTION void add(const Partial<T>& part) {
    const T offset = (part.value * scale - scaled_pivot) + part.drift * scale;
    const T deviation = part.deviation * scale;
    count += part.count;
    offsets += part.count * offset;
    squares += part.count * (offset * offset + deviation * deviation);
  }

  template <class M>
  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION Partial<T> moments() const {
    const T share = M::inverse(count);
    const T unit = M::inverse(scale);
    const T drift = offsets * share;
    const T variance = M::max(squares * share - drift * drift, T(0));
    return {count, scaled_pivot * unit, drift * unit, math::sqrt(variance) * unit};
  }
};

/// One scan around a pivot from the data, so that a large mean cancels nothing. The scan is
/// repeated if the squares leave T's range, and if the pivot proves to be an outlier.
template <class M, class T, class Source>
KOKKOS_FORCEINLINE_FUNCTION Partial<T> moments_of(const Source& source) {
  using Range = SquareRange<T>;
  T pivot = source.first();
  if (!is_finite(pivot)) pivot = 0;
  T scale = 1;
  VOXFUSE_KEEP_LOOP
  for (bool recentred = false;;) {
    OffsetSums<T> sums{scale, pivot * scale};
    if constexpr (requires { source.add_to(sums); }) {
      source.add_to(sums);
    } else {
      source.for_each([&](const auto& part) { sums.add(part); });
    }
    if constexpr (requires { source.count(); }) sums.count = static_cast<T>(source.count());
    if (sums.count == 0) return {};
    const Partial<T> moments = sums.template moments<M>();
    if (scale == 1 && !(sums.squares < Range::huge)) {
      scale = 1 / Range::rescale;
    } else if (scale == 1 && sums.squares < Range::tiny && math::fabs(pivot) < Range::small_pivot) {
      scale = Range::rescale;
    } else if (!recentred && math::fabs(moments.drift) > 3 * moments.deviation) {
      pivot += moments.drift;
      recentred = true;
    } else {
      return moments;
    }
  }
}

/// The maximum, kept finite so that subtracting it turns no infinity into NaN.
template <class M, class T, class Source>
KOKKOS_FORCEINLINE_FUNCTION T finite_maximum(const Source& source) {
  constexpr T largest = largest_finite<T>();
  return clamped<M>(Fold<M, Reducer::max>::template of<T>(source), -largest, largest);
}

template <class M, class T, class Source>
KOKKOS_FORCEINLINE_FUNCTION Partial<T> exponentials_of(const Source& source) {
  Partial<T> total{.value = finite_maximum<M, T>(source)};
  source.for_each([&](const auto& part) {
    total.count += count_of(part) * M::exp(value_of(part) - total.value);
  });
  return total;
}

template <class M, class T, class Source>
KOKKOS_FORCEINLINE_FUNCTION Partial<T> summarise(Reducer reducer, const Source& source) {
  if (reducer == Reducer::moments) return moments_of<M, T>(source);
  if (reducer == Reducer::exponentials) return exponentials_of<M, T>(source);
  return {.value = with_fold<M>(reducer,
                                [&](auto fold) { return decltype(fold)::template of<T>(source); })};
}

/// What softmax multiplies by. As in PyTorch, an infinite input makes all its results NaN.
template <class T>
KOKKOS_FORCEINLINE_FUNCTION T softmax_scale(T sum) {
  return 1 / sum + sum * 0;
}

template <class M, class T>
KOKKOS_FORCEINLINE_FUNCTION T inverse_deviation(const Partial<T>& moments, T eps) {
  using Range = SquareRange<T>;
  const T variance = moments.deviation * moments.deviation + eps;
  if (variance > Range::tiny && variance < Range::huge) return M::inverse(math::sqrt(variance));
  return 1 / math::hypot(moments.deviation, math::sqrt(eps));
}

template <class T>
KOKKOS_FORCEINLINE_FUNCTION void write_partial(T* aligned, const Partial<T>& partial) {
  quad_at(aligned) = {{partial.count, partial.value, partial.drift, partial.deviation}};
}

/// What `write_partial` left in scratch, `stride` values apart, as a source.
template <class T>
struct PartialList {
  const T* parts;
  int stride;
  int length;

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION T first() const {
    return length > 0 ? parts[1] + parts[2] : 0;
  }

  template <class Body>
  KOKKOS_FORCEINLINE_FUNCTION void for_each(const Body& body) const {
    for (int i = 0; i < length; ++i) body(at(i));
  }

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION Partial<T> at(int index) const {
    const Quad<T> quad = quad_at(parts + index * stride);
    return {quad.lane[0], quad.lane[1], quad.lane[2], quad.lane[3]};
  }
};

}  // namespace voxfuse::detail
