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

/// Which channel of its 16 a fragment row holds. Even channels come first, so that a half-warp's
/// stores to a slice fall in different banks.
__host__ __device__ constexpr int channel_of_row(int row) {
  return (row & 8) + (row & 3) * 2 + (row & 4) / 4;
}

__device__ __forceinline__ std::uint32_t shared_address(const void* pointer) {
  return static_cast<std::uint32_t>(__cvta_generic_to_shared(pointer));
}

__device__ __forceinline__ Fragment load_fragment(const Fragment* source) {
  const uint4 words = __ldg(reinterpret_cast<const uint4*>(source));
  return {{words.x, words.y, words.z, words.w}};
}

__device__ __forceinline__ std::uint32_t low_halves(std::uint32_t a, std::uint32_t b) {
  return __byte_perm(a, b, 0x5410);
}

__device__ __forceinline__ std::uint32_t high_halves(std::uint32_t a, std::uint32_t b) {
  return __byte_perm(a, b, 0x7632);
}

__device__ __forceinline__ std::uint32_t warp_max(std::uint32_t value) {
  asm volatile("redux.sync.max.u32 %0, %0, 0xffffffff;" : "+r"(value));
  return value;
}

__device__ __forceinline__ std::uint32_t warp_min(std::uint32_t value) {
  asm volatile("redux.sync.min.u32 %0, %0, 0xffffffff;" : "+r"(value));
  return value;
}

/// Starts to copy one float to scratch, or a zero if it is not `wanted`.
__device__ __forceinline__ void copy_async(std::uint32_t target, const float* source, bool wanted) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(target), "l"(source),
               "r"(wanted ? 4 : 0)
               : "memory");
}

__device__ __forceinline__ void wait_for_copies() {
  asm volatile("cp.async.wait_all;" ::: "memory");
}

/// sums (16 x 8) += a (16 x 16) * b (16 x 8)
__device__ __forceinline__ void mma_16(float (&sums)[4], const Fragment& a, std::uint32_t b0,
                                       std::uint32_t b1) {
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a.pairs[0]), "r"(a.pairs[1]), "r"(a.pairs[2]), "r"(a.pairs[3]), "r"(b0), "r"(b1));
}

/// sums (16 x 8) += a (16 x 8) * b (8 x 8)
__device__ __forceinline__ void mma_8(float (&sums)[4], std::uint32_t a0, std::uint32_t a1,
                                      std::uint32_t b) {
  asm volatile(
      "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
      "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a0), "r"(a1), "r"(b));
}

}  // namespace voxfuse::detail::cuda
