// The PTX instructions that the tensor-core engines share. They need compute capability 8.0.
#pragma once

#include <cstdint>
#include <cstring>

#include "cuda/gpu.hpp"

namespace voxfuse::detail::cuda {

/// A thread's part of a 16 x 16 matrix of halves. Thread (g, t) = (lane / 4, lane % 4) holds the
/// column pairs t, t, t + 4, t + 4 of the rows g, g + 8, g, g + 8.
struct alignas(16) Fragment {
  std::uint32_t pairs[4];
};

__device__ __forceinline__ std::uint32_t shared_address(const void* pointer) {
  return static_cast<std::uint32_t>(__cvta_generic_to_shared(pointer));
}

/// The other way. With `__cvta_shared_to_generic`, nvcc 13 can loop for ever.
__device__ __forceinline__ char* scratch_at(std::uint64_t address) {
  char* pointer;
  asm("cvta.shared.u64 %0, %1;" : "=l"(pointer) : "l"(address));
  return pointer;
}

/// Volatile, so that the compiler does not move a prefetch down to its use.
__device__ __forceinline__ Fragment load_fragment(const Fragment* source) {
  Fragment fragment;
  auto& [a, b, c, d] = fragment.pairs;
  asm volatile("ld.global.nc.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(a), "=r"(b), "=r"(c), "=r"(d)
               : "l"(source));
  return fragment;
}

/// From scratch. Lane i gives the address of row i % 16, from column i / 16 * 8 on.
__device__ __forceinline__ Fragment load_matrix(std::uint32_t address) {
  Fragment fragment;
  auto& [a, b, c, d] = fragment.pairs;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(a), "=r"(b), "=r"(c), "=r"(d)
               : "r"(address)
               : "memory");
  return fragment;
}

/// Four matrices of 8 x 8, each transposed. Lane i gives the address of row i % 8 of matrix i / 8.
__device__ __forceinline__ Fragment load_transposed_matrix(std::uint32_t address) {
  Fragment fragment;
  auto& [a, b, c, d] = fragment.pairs;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(a), "=r"(b), "=r"(c), "=r"(d)
               : "r"(address)
               : "memory");
  return fragment;
}

/// Starts a copy of 16 aligned bytes into scratch, or of zeros unless `condition` holds. It is slow
/// unless neighbours in memory are neighbours in scratch.
__device__ __forceinline__ void copy_or_clear(std::uint32_t scratch, const void* global,
                                              bool condition) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(scratch), "l"(global),
               "r"(condition ? 16 : 0)
               : "memory");
}

__device__ __forceinline__ void commit_copies() {
  asm volatile("cp.async.commit_group;" ::: "memory");
}

/// For this thread's own, but for the last so many commits.
template <int Pending>
__device__ __forceinline__ void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
}

/// Into the second cache.
__device__ __forceinline__ void prefetch(const void* global) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(global));
}

/// Tells the compiler that all lanes have this value.
__device__ __forceinline__ int uniform(int value) { return __shfl_sync(~0U, value, 0); }

/// The same value, but the compiler cannot know that. So it does not work out ahead of a loop, and
/// hold in registers, all that follows from it.
__device__ __forceinline__ int opaque(int value) {
  asm volatile("" : "+r"(value));
  return value;
}

/// Without a branch or a vote.
__device__ __forceinline__ std::uint32_t chosen(std::uint32_t condition, std::uint32_t yes,
                                                std::uint32_t no) {
  asm("{ .reg .pred p; setp.ne.b32 p, %1, 0; selp.b32 %0, %0, %2, p; }"
      : "+r"(yes)
      : "r"(condition), "r"(no));
  return yes;
}

/// Read anew at each call, for the same reason as in `opaque`.
__device__ __forceinline__ int lane() {
  int number;
  asm volatile("mov.u32 %0, %%laneid;" : "=r"(number));
  __builtin_assume(number >= 0 && number < warp_size);
  return number;
}

/// Likewise, the thread's rank in its team.
__device__ __forceinline__ int own_rank() {
  int number;
  asm volatile("mov.u32 %0, %%tid.y;" : "=r"(number));
  __builtin_assume(number >= 0);
  return number;
}

/// Reads 16 aligned bytes with one instruction.
template <class Entry>
__device__ __forceinline__ Entry read_whole(const Entry& source) {
  static_assert(sizeof(Entry) == sizeof(uint4));
  const uint4 words = *reinterpret_cast<const uint4*>(&source);
  Entry entry;
  memcpy(static_cast<void*>(&entry), &words, sizeof(entry));
  return entry;
}

/// These three leave their target as it is unless `condition` holds, and never branch. They read
/// through the non-coherent cache, so the kernel must not write what they read.
__device__ __forceinline__ void load_if(bool condition, const std::uint32_t* global,
                                        std::uint32_t& word) {
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %2, 0; @p ld.global.nc.u32 %0, [%1]; }"
               : "+r"(word)
               : "l"(global), "r"(condition ? 1 : 0));
}

__device__ __forceinline__ void load_if(bool condition, const std::uint16_t* global,
                                        std::uint32_t& word) {
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %2, 0; @p ld.global.nc.u16 %0, [%1]; }"
               : "+r"(word)
               : "l"(global), "r"(condition ? 1 : 0));
}

__device__ __forceinline__ void load_if(bool condition, const uint4* global, std::uint32_t* words) {
  asm volatile(
      "{ .reg .pred p; setp.ne.b32 p, %5, 0; @p ld.global.nc.v4.u32 {%0, %1, %2, %3}, [%4]; }"
      : "+r"(words[0]), "+r"(words[1]), "+r"(words[2]), "+r"(words[3])
      : "l"(global), "r"(condition ? 1 : 0));
}

/// The same for memory that the kernel may write later, such as a residual.
template <class Word>
__device__ __forceinline__ void load_coherent_if(bool condition, const Word* global,
                                                 std::uint32_t& word) {
  if constexpr (sizeof(Word) == 4) {  // NOLINT(bugprone-branch-clone): the instructions differ
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %2, 0; @p ld.global.u32 %0, [%1]; }"
                 : "+r"(word)
                 : "l"(global), "r"(condition ? 1 : 0));
  } else {
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %2, 0; @p ld.global.u16 %0, [%1]; }"
                 : "+r"(word)
                 : "l"(global), "r"(condition ? 1 : 0));
  }
}

/// Likewise, for 8 or 16 bytes.
template <class Packet>
__device__ __forceinline__ void load_packet_if(bool condition, const void* global, Packet& packet) {
  std::uint32_t words[4] = {};
  if constexpr (sizeof(Packet) == 8) {
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %3, 0; @p ld.global.v2.u32 {%0, %1}, [%2]; }"
                 : "+r"(words[0]), "+r"(words[1])
                 : "l"(global), "r"(condition ? 1 : 0));
  } else {
    asm volatile(
        "{ .reg .pred p; setp.ne.b32 p, %5, 0; @p ld.global.v4.u32 {%0, %1, %2, %3}, [%4]; }"
        : "+r"(words[0]), "+r"(words[1]), "+r"(words[2]), "+r"(words[3])
        : "l"(global), "r"(condition ? 1 : 0));
  }
  memcpy(static_cast<void*>(&packet), words, sizeof(packet));
}

/// `global + count * bytes`, for factors that are not negative. Spelt with a carry it becomes one
/// instruction, where `mad.wide` becomes three.
template <class Byte>
__device__ __forceinline__ Byte* moved(Byte* global, int count, int bytes) {
  asm("{ .reg .b32 low, high; mov.b64 {low, high}, %0; mad.lo.cc.u32 low, %1, %2, low; "
      "madc.hi.u32 high, %1, %2, high; mov.b64 %0, {low, high}; }"
      : "+l"(global)
      : "r"(count), "r"(bytes));
  return global;
}

/// Stores the lower `Bytes` of a word.
template <int Bytes>
__device__ __forceinline__ void store_if(std::uint32_t condition, void* global,
                                         std::uint32_t word) {
  if constexpr (Bytes == 4) {  // NOLINT(bugprone-branch-clone): the instructions differ
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %2, 0; @p st.global.u32 [%0], %1; }" ::"l"(global),
                 "r"(word), "r"(condition));
  } else {
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %2, 0; @p st.global.u16 [%0], %1; }" ::"l"(global),
                 "r"(word), "r"(condition));
  }
}

/// Stores an element or a `Packet` of 2 to 16 bytes.
template <class Packet>
__device__ __forceinline__ void store_packet_if(std::uint32_t condition, void* global,
                                                const Packet& packet) {
  std::uint32_t words[4] = {};
  memcpy(words, &packet, sizeof(packet));
  if constexpr (sizeof(Packet) <= 4) {
    store_if<sizeof(Packet)>(condition, global, words[0]);
  } else if constexpr (sizeof(Packet) == 8) {
    asm volatile(
        "{ .reg .pred p; setp.ne.b32 p, %3, 0; @p st.global.v2.u32 [%0], {%1, %2}; }" ::"l"(global),
        "r"(words[0]), "r"(words[1]), "r"(condition));
  } else {
    asm volatile(
        "{ .reg .pred p; setp.ne.b32 p, %5, 0; @p st.global.v4.u32 [%0], {%1, %2, %3, %4}; }" ::"l"(
            global),
        "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3]), "r"(condition));
  }
}

/// For input that a team reads once, so that it does not push weights out of the first cache.
__device__ __forceinline__ float load_once(const float* global) {
  float value;
  asm volatile("ld.global.nc.L1::evict_first.f32 %0, [%1];" : "=f"(value) : "l"(global));
  return value;
}

__device__ __forceinline__ std::uint32_t warp_max(std::uint32_t value) {
  asm volatile("redux.sync.max.u32 %0, %0, 0xffffffff;" : "+r"(value));
  return value;
}

__device__ __forceinline__ std::uint32_t warp_min(std::uint32_t value) {
  asm volatile("redux.sync.min.u32 %0, %0, 0xffffffff;" : "+r"(value));
  return value;
}

/// sums (16 x 8) += a (16 x 16) * b (16 x 8)
__device__ __forceinline__ void mma(float (&sums)[4], const Fragment& a, std::uint32_t b0,
                                    std::uint32_t b1) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a.pairs[0]), "r"(a.pairs[1]), "r"(a.pairs[2]), "r"(a.pairs[3]), "r"(b0), "r"(b1));
}

/// Likewise for bfloat16.
__device__ __forceinline__ void mma_bf16(float (&sums)[4], const Fragment& a, std::uint32_t b0,
                                         std::uint32_t b1) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a.pairs[0]), "r"(a.pairs[1]), "r"(a.pairs[2]), "r"(a.pairs[3]), "r"(b0), "r"(b1));
}

/// sums (16 x 8) += a (16 x 8) * b (8 x 8), with one TF32 value in place of each pair
__device__ __forceinline__ void mma_tf32(float (&sums)[4], const Fragment& a, std::uint32_t b0,
                                         std::uint32_t b1) {
  asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a.pairs[0]), "r"(a.pairs[1]), "r"(a.pairs[2]), "r"(a.pairs[3]), "r"(b0), "r"(b1));
}

/// sums (16 x 8) += the left half of a (16 x 8) * b (8 x 8)
__device__ __forceinline__ void mma_left(float (&sums)[4], const Fragment& a, std::uint32_t b) {
  asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
      "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a.pairs[0]), "r"(a.pairs[1]), "r"(b));
}

}  // namespace voxfuse::detail::cuda
