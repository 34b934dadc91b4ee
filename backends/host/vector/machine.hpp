// The `Machine` that runs the shared formulas on vectors. The polynomials are least-squares fits at
// Chebyshev nodes, and each function is within about two units in the last place.
#pragma once

#include "host/vector/vec.hpp"

namespace voxfuse::detail::host::VOXFUSE_ISA {

/// The coefficients rise in power.
template <class... Higher>
VOXFUSE_INLINE Vec polynomial(Vec x, float lowest, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return lowest;
  } else {
    return polynomial(x, higher...) * x + lowest;
  }
}

inline constexpr std::uint32_t sign_bit = 0x8000'0000U;

VOXFUSE_INLINE Vec magnitude(Vec x) { return bits_as<Floats>(bits_as<Words>(x.all) & ~sign_bit); }

VOXFUSE_INLINE Vec with_sign_of(Vec x, Vec positive) {
  return bits_as<Floats>(bits_as<Words>(positive.all) | (bits_as<Words>(x.all) & sign_bit));
}

struct VectorMachine {
  VOXFUSE_INLINE static Vec max(Vec a, Vec b) { return if_nan(b, b, if_less(a, b, b, a)); }
  VOXFUSE_INLINE static Vec min(Vec a, Vec b) { return if_nan(b, b, if_less(b, a, b, a)); }
  VOXFUSE_INLINE static Vec inverse(Vec x) { return 1 / x; }

  /// For the shared code that finishes a summary.
  VOXFUSE_INLINE static float max(float a, float b) { return b > a || __builtin_isnan(b) ? b : a; }
  VOXFUSE_INLINE static float inverse(float x) { return 1 / x; }

  VOXFUSE_INLINE static Vec exp(Vec x) {
    constexpr float lowest = -86.5F;  // keeps the power of two normal
    constexpr float highest = 89;     // overflows already
    constexpr float rounder = 0x1.8p23F;
    const Vec bounded = if_less(x, lowest, lowest, if_less(highest, x, highest, x));
    const Vec shifted = bounded * 1.44269504F + rounder;
    const Vec power = shifted - rounder;
    // log 2 in two parts, of which the first has an exact product.
    const Vec rest = (bounded - power * 0x1.62ep-1F) - power * 3.19461849e-5F;
    const Vec twice =
        polynomial(rest, 2, 2.0F, 1.0F, 0.333331468F, 0.0833329138F, 0.0167275392F, 0.00278690684F);
    const Vec half_scale = bits_as<Floats>((bits_as<Words>(shifted.all) + 126U) << 23U);
    return if_less(x, lowest, 0, twice * half_scale);
  }

  VOXFUSE_INLINE static Vec log(Vec x) {
    constexpr float smallest_normal = 0x1p-126F;
    constexpr std::uint32_t root_of_half = 0x3f35'04f3U;
    constexpr std::uint32_t fraction_bits = 0x7f'ffffU;
    const Vec normal = if_less(x, smallest_normal, x * 0x1p23F, x);
    // A power of two times a factor between the roots of 1/2 and 2.
    const Words moved = bits_as<Words>(normal.all) - root_of_half;
    const Vec power = Vec(__builtin_convertvector(bits_as<Mask>(moved) >> 23, Floats)) -
                      if_less(x, smallest_normal, 23, 0);
    const Vec factor = bits_as<Floats>((moved & fraction_bits) + root_of_half);
    const Vec z = (factor - 1) / (factor + 1);  // the logarithm is 2 atanh(z)
    const Vec finite =
        power * 0.693147181F + z * polynomial(z * z, 2, 2.F / 3, 2.F / 5, 2.F / 7, 2.F / 9);
    const Vec special = if_less(x, 0, __builtin_nanf(""), -__builtin_inff());
    return if_less(x, __builtin_inff(), if_less(0, x, finite, special), x);
  }

  VOXFUSE_INLINE static Vec sqrt(Vec x) {
    float values[lanes];
    store(values, x);
    for (float& value : values) value = __builtin_sqrtf(value);
    return load(values);
  }

  VOXFUSE_INLINE static Vec erf(Vec x) {
    const Vec small =
        x * polynomial(x * x, 1.12837917F, -0.376126269F, 0.112835975F, -0.0268543288F,
                       0.00518931194F, -0.000801885499F, 7.88249712e-5F);
    const Vec size = magnitude(x);
    const Vec log_rest = polynomial(if_less(4, size, 4, size) - 1, -1.84960584F, -2.63895366F,
                                    -0.843202937F, -0.0413141003F, 0.00973539979F, -0.00181093259F,
                                    0.000224406302F, -1.33093904e-5F);
    return if_less(size, 1, small, with_sign_of(x, 1 - exp(log_rest)));
  }

  VOXFUSE_INLINE static Vec tanh(Vec x) {
    const Vec small = x * polynomial(x * x, 1, -0.333333286F, 0.133327328F, -0.0538449892F,
                                     0.0209681878F, -0.0060536983F);
    const Vec size = magnitude(x);
    return if_less(size, 0.625F, small, with_sign_of(x, 1 - 2 / (exp(size + size) + 1)));
  }
};

}  // namespace voxfuse::detail::host::VOXFUSE_ISA
