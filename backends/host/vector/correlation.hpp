// The multiply-adds of a weight's gradient. Lanes are neighbouring voxels of both factors, so each
// sum ends with one across its lanes.
#pragma once

#include "host/vector/vec.hpp"

namespace voxfuse::detail::host::VOXFUSE_ISA {

/// Registers hold the sums, the outputs of all rows and one term's inputs.
inline constexpr int correlated_rows = registers > 16 ? 4 : 3;
inline constexpr int correlated_terms = (registers - 1) / correlated_rows - 1;

VOXFUSE_INLINE Vec where_set(Vec mask, Vec x) { return if_less(0, mask, x, 0); }
VOXFUSE_INLINE Doubles where_set(Doubles mask, Doubles x) { return mask > 0 ? x : Doubles{}; }

/// Each round halves the lanes of each sum, and puts two vectors into one.
template <int Count>
VOXFUSE_INLINE void add_lanes(Vec (&sums)[Count], float (&totals)[round_up(Count, lanes)]) {
  constexpr int rounds = __builtin_ctz(lanes);
  VOXFUSE_UNROLL_ALL
  for (int round = 0; round < rounds; ++round) {
    const int count = divide_up(Count, 1 << round);
    VOXFUSE_UNROLL_ALL
    for (int i = 0; i < Count; i += 2) {
      if (i >= count) break;
      const Vec next = sums[lesser(i + 1, count - 1)];
      sums[i / 2] = every_other<0>(sums[i], next) + every_other<1>(sums[i], next);
    }
  }
  constexpr int vectors = divide_up(Count, lanes);
  VOXFUSE_UNROLL_ALL
  for (int i = 0; i < vectors; ++i) store(totals + i * lanes, sums[i]);
}

template <int Count>
VOXFUSE_INLINE void add_lanes(Doubles (&sums)[Count], double (&totals)[round_up(Count, lanes)]) {
  VOXFUSE_UNROLL_ALL
  for (int i = 0; i < Count; ++i) {
    totals[i] = 0;
    VOXFUSE_UNROLL_ALL
    for (int lane = 0; lane < lanes / 2; ++lane) totals[i] += sums[i][lane];
  }
}

template <class T, int Rows>
[[gnu::flatten]] void correlate_tile(const CorrelationOf<T>& work, int first_row, int first_term) {
  using Lanes = decltype(load(work.inputs));
  constexpr int width = sizeof(Lanes) / sizeof(T);
  constexpr int terms = correlated_terms;
  const T* outputs[Rows];
  const T* inputs[terms];
  Lanes sums[Rows * terms];
  VOXFUSE_UNROLL_ALL
  for (int row = 0; row < Rows; ++row) {
    outputs[row] = work.outputs + (first_row + row) * work.output_pitch;
    asm("" : "+r"(outputs[row]));
  }
  VOXFUSE_UNROLL_ALL
  for (int term = 0; term < terms; ++term) {
    inputs[term] = work.inputs + work.offsets[lesser(first_term + term, work.terms - 1)];
    asm("" : "+r"(inputs[term]));
  }
  VOXFUSE_UNROLL_ALL
  for (Lanes& sum : sums) sum = spread(T{});
  const auto add_products = [&](VectorPlace place, const auto& prepare) {
    Lanes values[Rows];
    VOXFUSE_UNROLL_ALL
    for (int row = 0; row < Rows; ++row) values[row] = prepare(load(outputs[row] + place.output));
    VOXFUSE_UNROLL_ALL
    for (int term = 0; term < terms; ++term) {
      const Lanes input = prepare(load(inputs[term] + place.input));
      VOXFUSE_UNROLL_ALL
      for (int row = 0; row < Rows; ++row) sums[row * terms + term] += values[row] * input;
    }
  };
  for (const VectorPlace *at = work.whole, *end = at + work.whole_count; at != end; ++at)
    add_products(*at, [](Lanes x) { return x; });
  for (int i = 0; i < work.masked_count; ++i) {
    const Lanes mask = load(work.masks + i * width);
    add_products(work.masked[i], [&](Lanes x) { return where_set(mask, x); });
  }
  T totals[round_up(Rows * terms, lanes)];
  add_lanes(sums, totals);
  VOXFUSE_UNROLL_ALL
  for (int row = 0; row < Rows; ++row) {
    double* const target = work.totals + ((first_row + row) * work.total_pitch + first_term);
    VOXFUSE_UNROLL_ALL
    for (int term = 0; term < terms; ++term) target[term] += totals[row * terms + term];
  }
}

/// The outputs of a few rows stay in the first cache while all terms pass.
template <class T>
void correlate(const CorrelationOf<T>& work) {
  static constexpr void (*by_rows[])(const CorrelationOf<T>&, int, int) = {
      correlate_tile<T, 1>, correlate_tile<T, 2>, correlate_tile<T, 3>,
      correlate_tile<T, correlated_rows>};
  for (int row = 0, rows = 0; row < work.rows; row += rows) {
    rows = next_share(work.rows - row, correlated_rows);
    for (int term = 0; term < work.terms; term += correlated_terms)
      by_rows[rows - 1](work, row, term);
  }
}

}  // namespace voxfuse::detail::host::VOXFUSE_ISA
