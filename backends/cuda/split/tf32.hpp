// The split for what one scale cannot serve. TF32 has float32's range, at half the rate of halves:
//
//   w * x ~ w.hi * x.hi + (w.hi * x.lo + w.lo * x.hi) / 2^10
#pragma once

#include <cstdint>
#include <voxfuse/float16.hpp>

#include "kernel/summary.hpp"

namespace voxfuse::detail::cuda {

/// Tensor cores ignore the other bits of an operand.
inline constexpr std::uint32_t tf32_mask = 0xffffe000U;
/// A lo part is raised by this, and then is still no larger than its value.
inline constexpr float wide_lo_factor = 1 << 10;
/// A weight's is raised by this too, so that a denormal keeps all its bits. Its input is lowered.
inline constexpr float wide_weight_factor = 1 << 3;

/// What would round to infinity stays as it is.
KOKKOS_FORCEINLINE_FUNCTION float nearest_tf32(float x) {
  const auto bits = same_bits<std::uint32_t>(x);
  const bool may_rise = (bits & ~float_sign) < 0x7f7ff000U;
  return same_bits<float>((may_rise ? bits + 0x1000U : bits) & tf32_mask);
}

/// As the bits of two operands.
struct WideWeight {
  std::uint32_t hi;
  std::uint32_t lo;
};

KOKKOS_FORCEINLINE_FUNCTION WideWeight split_wide(float weight) {
  const float hi = nearest_tf32(weight);
  const float lo = nearest_tf32((weight - hi) * (wide_lo_factor * wide_weight_factor));
  return {same_bits<std::uint32_t>(hi), same_bits<std::uint32_t>(lo)};
}

/// What the tensor cores leave out of an input.
KOKKOS_FORCEINLINE_FUNCTION std::uint32_t wide_lo_of(std::uint32_t input) {
  const float rest = same_bits<float>(input) - same_bits<float>(input & tf32_mask);
  return same_bits<std::uint32_t>(rest * wide_lo_factor);
}

/// The input that meets a weight's lo.
KOKKOS_FORCEINLINE_FUNCTION std::uint32_t lowered(std::uint32_t input) {
  return same_bits<std::uint32_t>(same_bits<float>(input) / wide_weight_factor);
}

/// An infinite operand spoils the corrections, and needs none.
KOKKOS_FORCEINLINE_FUNCTION float join_wide(float leading, float corrections) {
  return is_finite(corrections) ? leading + corrections / wide_lo_factor : leading;
}

}  // namespace voxfuse::detail::cuda
