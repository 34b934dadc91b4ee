// The PTX instructions that the tensor-core engines share. They need compute capability 8.0.
#pragma once

#include <cstdint>

namespace voxfuse::detail::cuda {

inline constexpr int warp_size = 32;

/// A thread's part of a 16 x 16 matrix of halves. Thread (g, t) = (lane / 4, lane % 4) holds the
/// column pairs t, t, t + 4, t + 4 of the rows g, g + 8, g, g + 8.
struct alignas(16) Fragment {
  std::uint32_t pairs[4];
};

__device__ __forceinline__ std::uint32_t shared_address(const void* pointer) {
  return static_cast<std::uint32_t>(__cvta_generic_to_shared(pointer));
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

/// sums (16 x 8) += the left half of a (16 x 8) * b (8 x 8)
__device__ __forceinline__ void mma_left(float (&sums)[4], const Fragment& a, std::uint32_t b) {
  asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
      "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a.pairs[0]), "r"(a.pairs[1]), "r"(b));
}

}  // namespace voxfuse::detail::cuda
