// Loads and stores of a staging loop, each under a predicate that takes a single instruction.
#pragma once

#include <cstdint>

#include "cuda/ptx/instructions.hpp"

namespace voxfuse::detail::cuda {

/// Unless `sign` is negative, loads 8 or 16 bytes through the non-coherent cache, and asks the
/// second cache for those that lie `ahead` of them.
template <int Words>
__device__ __forceinline__ void load_and_prefetch(int sign, const char* global, std::int64_t ahead,
                                                  std::uint32_t (&words)[Words]) {
  if constexpr (Words == 2) {
    asm volatile(
        "{ .reg .pred p; setp.ge.s32 p, %4, 0; @p ld.global.nc.v2.u32 {%0, %1}, [%2];"
        "  @p prefetch.global.L2 [%3]; }"
        : "+r"(words[0]), "+r"(words[1])
        : "l"(global), "l"(global + ahead), "r"(sign));
  } else {
    asm volatile(
        "{ .reg .pred p; setp.ge.s32 p, %6, 0; @p ld.global.nc.v4.u32 {%0, %1, %2, %3}, [%4];"
        "  @p prefetch.global.L2 [%5]; }"
        : "+r"(words[0]), "+r"(words[1]), "+r"(words[2]), "+r"(words[3])
        : "l"(global), "l"(global + ahead), "r"(sign));
  }
}

/// Likewise for one element, with no prefetch.
template <int Bytes>
__device__ __forceinline__ void load_element(int sign, const char* global, std::uint32_t& word) {
  if constexpr (Bytes == 2) {  // NOLINT(bugprone-branch-clone): the instructions differ
    asm volatile("{ .reg .pred p; setp.ge.s32 p, %2, 0; @p ld.global.nc.u16 %0, [%1]; }"
                 : "+r"(word)
                 : "l"(global), "r"(sign));
  } else {
    asm volatile("{ .reg .pred p; setp.ge.s32 p, %2, 0; @p ld.global.nc.u32 %0, [%1]; }"
                 : "+r"(word)
                 : "l"(global), "r"(sign));
  }
}

__device__ __forceinline__ void prefetch_if(bool condition, const void* global) {
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %1, 0; @p prefetch.global.L2 [%0]; }" ::"l"(global),
               "r"(condition ? 1 : 0));
}

/// If `index` is below `end`.
__device__ __forceinline__ void store_in_scratch(int index, int end, std::uint32_t address,
                                                 uint2 words) {
  asm volatile(
      "{ .reg .pred p; setp.lt.s32 p, %3, %4; @p st.shared.v2.u32 [%0], {%1, %2}; }" ::"r"(address),
      "r"(words.x), "r"(words.y), "r"(index), "r"(end));
}

}  // namespace voxfuse::detail::cuda
