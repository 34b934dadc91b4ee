// A vector of floats, on the vector extensions that GCC and Clang have for every CPU.
//
// All code in this folder lies in a namespace of its instruction set, and calls only functions that
// are always inlined. Otherwise the linker could hand a wide copy of a function to narrow code.
#pragma once

#include <cstdint>
#include <type_traits>
#include <utility>

#include "host/routines.hpp"

#define VOXFUSE_INLINE [[gnu::always_inline]] inline
#define VOXFUSE_UNROLL_ALL _Pragma("GCC unroll 32")

namespace voxfuse::detail::host::VOXFUSE_ISA {

#if defined(__AVX512F__)
inline constexpr int lanes = 16;
inline constexpr int registers = 32;
#elif defined(__AVX__)
inline constexpr int lanes = 8;
inline constexpr int registers = 16;
#elif defined(__x86_64__)
inline constexpr int lanes = 4;
inline constexpr int registers = 15;  // without multiply-adds, one holds each product
#else
inline constexpr int lanes = 4;
inline constexpr int registers = 32;
#endif

using Floats [[gnu::vector_size(4 * lanes)]] = float;
using Mask [[gnu::vector_size(4 * lanes)]] = std::int32_t;
using Words [[gnu::vector_size(4 * lanes)]] = std::uint32_t;
using Halves [[gnu::vector_size(2 * lanes)]] = std::uint16_t;

template <class To, class From>
VOXFUSE_INLINE To bits_as(From from) {
  return __builtin_bit_cast(To, from);
}

/// Numbers convert to it, so that formulas for one value serve it too.
struct Vec {
  Floats all;

  Vec() = default;
  VOXFUSE_INLINE Vec(Floats values) : all(values) {}
  template <class Number, class = std::enable_if_t<std::is_arithmetic_v<Number>>>
  VOXFUSE_INLINE Vec(Number value) : all(static_cast<float>(value) - Floats{}) {}
};

VOXFUSE_INLINE Vec operator+(Vec a, Vec b) { return a.all + b.all; }
VOXFUSE_INLINE Vec operator-(Vec a, Vec b) { return a.all - b.all; }
VOXFUSE_INLINE Vec operator*(Vec a, Vec b) { return a.all * b.all; }
VOXFUSE_INLINE Vec operator/(Vec a, Vec b) { return a.all / b.all; }
VOXFUSE_INLINE Vec operator-(Vec a) { return -a.all; }
VOXFUSE_INLINE void operator+=(Vec& a, Vec b) { a.all += b.all; }

/// `yes` where a < b, and `no` elsewhere, as where either is NaN.
VOXFUSE_INLINE Vec if_less(Vec a, Vec b, Vec yes, Vec no) {
  return a.all < b.all ? yes.all : no.all;
}

VOXFUSE_INLINE Vec if_nan(Vec x, Vec yes, Vec no) {
  return x.all != x.all ? yes.all : no.all;  // NOLINT(misc-redundant-expression)
}

VOXFUSE_INLINE Vec load(const float* values) {
  using Unaligned [[gnu::aligned(4)]] = Floats;
  return *reinterpret_cast<const Unaligned*>(values);
}

VOXFUSE_INLINE void store(float* values, Vec x) {
  using Unaligned [[gnu::aligned(4)]] = Floats;
  *reinterpret_cast<Unaligned*>(values) = x.all;
}

VOXFUSE_INLINE Vec spread(float x) { return x; }

// Doubles only take part in products.
using Doubles [[gnu::vector_size(4 * lanes)]] = double;

VOXFUSE_INLINE Doubles spread(double x) { return x - Doubles{}; }

VOXFUSE_INLINE Doubles load(const double* values) {
  using Unaligned [[gnu::aligned(8)]] = Doubles;
  return *reinterpret_cast<const Unaligned*>(values);
}

VOXFUSE_INLINE void store(double* values, Doubles x) {
  using Unaligned [[gnu::aligned(8)]] = Doubles;
  *reinterpret_cast<Unaligned*>(values) = x;
}

using EachLane = std::make_integer_sequence<int, lanes>;

template <int... Lane>
VOXFUSE_INLINE Mask lane_numbers(std::integer_sequence<int, Lane...> /*each*/) {
  return Mask{Lane...};
}

/// The first `count` lanes of `x`, and `rest` in the others.
VOXFUSE_INLINE Vec first_lanes(Vec x, int count, Vec rest) {
  return lane_numbers(EachLane{}) < count ? x.all : rest.all;
}

/// Lane i is lane `Source(i)` of a and b together.
template <auto Source, int... Lane>
VOXFUSE_INLINE Vec shuffle(Vec a, Vec b, std::integer_sequence<int, Lane...> /*each*/) {
#ifdef __clang__
  return __builtin_shufflevector(a.all, b.all, Source(Lane)...);
#else
  constexpr Mask sources{Source(Lane)...};
  return __builtin_shuffle(a.all, b.all, sources);
#endif
}

template <int First>
constexpr int every_other_lane(int lane) {
  return First + 2 * lane;
}

template <int Half>
constexpr int zipped_lane(int lane) {
  return Half * lanes / 2 + lane / 2 + lane % 2 * lanes;
}

template <int First>
VOXFUSE_INLINE Vec every_other(Vec a, Vec b) {
  return shuffle<every_other_lane<First>>(a, b, EachLane{});
}

/// One half of a0 b0 a1 b1 ...
template <int Half>
VOXFUSE_INLINE Vec zip(Vec a, Vec b) {
  return shuffle<zipped_lane<Half>>(a, b, EachLane{});
}

VOXFUSE_INLINE void transpose(Vec (&rows)[lanes]) {
  VOXFUSE_UNROLL_ALL
  for (int round = 0; round < __builtin_ctz(lanes); ++round) {
    Vec zipped[lanes];
    VOXFUSE_UNROLL_ALL
    for (int i = 0; i < lanes / 2; ++i) {
      zipped[2 * i] = zip<0>(rows[i], rows[i + lanes / 2]);
      zipped[2 * i + 1] = zip<1>(rows[i], rows[i + lanes / 2]);
    }
    VOXFUSE_UNROLL_ALL
    for (int i = 0; i < lanes; ++i) rows[i] = zipped[i];
  }
}

/// Joins all lanes, in pairs.
template <class Join>
VOXFUSE_INLINE float across_lanes(Vec x, const Join& join) {
  VOXFUSE_UNROLL_ALL
  for (int round = 0; round < __builtin_ctz(lanes); ++round) {
    x = join(every_other<0>(x, x), every_other<1>(x, x));
  }
  return x.all[0];
}

VOXFUSE_INLINE float sum_of_lanes(Vec x) {
  return across_lanes(x, [](Vec a, Vec b) { return a + b; });
}

}  // namespace voxfuse::detail::host::VOXFUSE_ISA
