// The thin engine's weights, as its kernel reads them.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "cuda/ptx/instructions.hpp"
#include "cuda/split/weights.hpp"
#include "cuda/thin/tiling.hpp"

namespace voxfuse::detail::cuda {

/// Tensor cores ignore the other bits of a TF32 operand.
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

struct ThinTables {
  /// [group][block][kernel plane][step][hi, lo][lane]. Rows g and g + 8 are channels 2g and 2g + 1.
  const Fragment* fragments;
  const Fragment* wide;     ///< [group][block][eight terms][kernel plane][hi, lo][lane], in TF32
  const int* term_offsets;  ///< from a voxel's first entry; `max_terms` of them
  const float* inverse_scales;
  const ExponentRange* input_exponents;
};

std::vector<std::byte> pack(const ThinTiling& tiling, const Geometry& geometry,
                            std::span<const double> weights);

ThinTables tables_at(const ThinTiling& tiling, const Geometry& geometry, const std::byte* packed);

}  // namespace voxfuse::detail::cuda
