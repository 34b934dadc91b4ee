// The 16 bytes that hold one position of up to four input channels in the mma engine's tile, and
// the products that they feed. Fewer channels need fewer instructions.
//
//   format   words of the entry               leading weights     correcting weights
//   four     h0 h1 | h2 h3 | l0 l1 | l2 l3    H0 H1 | H2 H3       L0 L1 | L2 L3
//   three    h0 h1 | h2 l2 | l0 l1            H0 H1 | H2 0        L0 L1 | L2 H2
//   two      h0 h1 | l0 l1                    H0 H1               L0 L1 | H0 H1
//   rounded  h0 h1 | h2 h3                    H0 H1 | H2 H3
#pragma once

#include <cstdint>

#include "cuda/mma/tiling.hpp"
#include "cuda/split/tile.hpp"

namespace voxfuse::detail::cuda {

template <Entry Format>
__device__ __forceinline__ float4 split_entry(float4 values, float factor) {
  const SplitPair a = split(values.x, values.y, factor);
  uint4 words{a.hi, a.lo, 0, 0};
  if constexpr (Format == Entry::three) {
    const SplitPair b = split(values.z, 0, factor);
    words = {a.hi, __byte_perm(b.hi, b.lo, 0x5410), a.lo, 0};
  } else if constexpr (Format == Entry::four) {
    const SplitPair b = split(values.z, values.w, factor);
    words = {a.hi, b.hi, a.lo, b.lo};
  } else if constexpr (Format == Entry::rounded) {
    words.y = split(values.z, values.w, factor).hi;
  }
  return {__uint_as_float(words.x), __uint_as_float(words.y), __uint_as_float(words.z),
          __uint_as_float(words.w)};
}

struct StepWeights {
  Fragment leading;
  Fragment correcting;
};

template <Entry Format>
__device__ __forceinline__ void multiply_entry(float (&leading)[4], float (&corrections)[4],
                                               const StepWeights& weights, const void* entry) {
  if constexpr (Format == Entry::rounded) {
    const uint2 words = *static_cast<const uint2*>(entry);
    mma(leading, weights.leading, words.x, words.y);
  } else if constexpr (Format == Entry::two) {
    const uint2 words = *static_cast<const uint2*>(entry);
    mma(corrections, weights.correcting, words.x, words.y);
    mma_left(leading, weights.leading, words.x);
  } else {
    const uint4 words = *static_cast<const uint4*>(entry);
    mma(corrections, weights.correcting, words.x, words.y);
    mma(leading, weights.leading, words.x, words.y);
    if constexpr (Format == Entry::three) {
      mma_left(corrections, weights.leading, words.z);
    } else {
      mma(corrections, weights.leading, words.z, words.w);
    }
  }
}

}  // namespace voxfuse::detail::cuda
