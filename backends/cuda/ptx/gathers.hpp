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

/// Likewise for four elements that lie apart.
template <int Bytes>
__device__ __forceinline__ void load_elements(int sign, const char* const (&globals)[4],
                                              const char* ahead, std::uint32_t (&words)[4]) {
#define VOXFUSE_LOAD_FOUR(type)                                                                  \
  asm volatile("{ .reg .pred p; setp.ge.s32 p, %9, 0; @p ld.global.nc." type                     \
               " %0, [%4];"                                                                      \
               "  @p ld.global.nc." type " %1, [%5]; @p ld.global.nc." type                      \
               " %2, [%6];"                                                                      \
               "  @p ld.global.nc." type " %3, [%7]; @p prefetch.global.L2 [%8]; }"              \
               : "+r"(words[0]), "+r"(words[1]), "+r"(words[2]), "+r"(words[3])                  \
               : "l"(globals[0]), "l"(globals[1]), "l"(globals[2]), "l"(globals[3]), "l"(ahead), \
                 "r"(sign))
  if constexpr (Bytes == 2) {  // NOLINT(bugprone-branch-clone): the instructions differ
    VOXFUSE_LOAD_FOUR("u16");
  } else {
    VOXFUSE_LOAD_FOUR("u32");
  }
#undef VOXFUSE_LOAD_FOUR
}

__device__ __forceinline__ void prefetch_if(bool condition, const void* global) {
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %1, 0; @p prefetch.global.L2 [%0]; }" ::"l"(global),
               "r"(condition ? 1 : 0));
}

/// Two bytes go into the lower half of a word.
template <int Bytes>
__device__ __forceinline__ void load_from_scratch(std::uint32_t address, std::uint32_t* words) {
  if constexpr (Bytes == 2) {  // NOLINT(bugprone-branch-clone): the instructions differ
    asm volatile("ld.volatile.shared.u16 %0, [%1];" : "=r"(words[0]) : "r"(address));
  } else if constexpr (Bytes == 4) {
    asm volatile("ld.volatile.shared.u32 %0, [%1];" : "=r"(words[0]) : "r"(address));
  } else if constexpr (Bytes == 8) {
    asm volatile("ld.volatile.shared.v2.u32 {%0, %1}, [%2];"
                 : "=r"(words[0]), "=r"(words[1])
                 : "r"(address));
  } else {
    asm volatile("ld.volatile.shared.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "r"(address));
  }
}

/// Reads 4, 8 or 16 bytes of scratch here, and not just before they are used.
template <class Entry>
__device__ __forceinline__ Entry read_now(const Entry& source) {
  std::uint32_t words[4];
  load_from_scratch<sizeof(Entry)>(shared_address(&source), words);
  Entry entry;
  memcpy(static_cast<void*>(&entry), words, sizeof(entry));
  return entry;
}

/// If `index` is below `end`.
__device__ __forceinline__ void store_in_scratch(int index, int end, std::uint32_t address,
                                                 uint2 words) {
  asm volatile(
      "{ .reg .pred p; setp.lt.s32 p, %3, %4; @p st.shared.v2.u32 [%0], {%1, %2}; }" ::"r"(address),
      "r"(words.x), "r"(words.y), "r"(index), "r"(end));
}

}  // namespace voxfuse::detail::cuda
