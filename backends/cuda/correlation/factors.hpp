// The factors of a weight's gradient, as tensor cores take them.
//
// Pieces of bfloat16 have float's range. So unlike halves they need no scale, and serve values that
// are far apart or not finite.
#pragma once

#include "cuda/machine.hpp"
#include "kernel/loader.hpp"
#include "kernel/storage.hpp"
#include "kernel/summary.hpp"

namespace voxfuse::detail::cuda {

/// Each piece is in the upper half of its word, and three of them add up to x.
template <int Pieces>
__device__ __forceinline__ void cut_into_pieces(float x, std::uint32_t (&pieces)[Pieces]) {
  constexpr std::uint32_t sign = 0x8000'0000;
  constexpr std::uint32_t upper_half = 0xffff'0000;
  const bool is_plain = is_finite(x);
  float rest = is_plain ? x : same_bits<float>((same_bits<std::uint32_t>(x) & sign) | 0x3f80'0000U);
#pragma unroll
  for (std::uint32_t& piece : pieces) {
    piece = same_bits<std::uint32_t>(rest) & upper_half;
    rest -= same_bits<float>(piece);
  }
  // The last piece meets only the other factor's first, which is zero only if that factor is. The
  // sum makes a NaN quiet, and so puts it in the upper half.
  if (!is_plain) pieces[Pieces - 1] = same_bits<std::uint32_t>(x + x) & upper_half;
}

struct FactorSource {
  Loader loader;
  bool has_packets;  ///< which the kernel may read whole
};

}  // namespace voxfuse::detail::cuda
