// Hopper's warpgroup matrix instructions.
#pragma once

#include <cstdint>

#include "cuda/ptx/instructions.hpp"

#if defined(__CUDA_ARCH__) && !defined(__CUDA_ARCH_FEAT_SM90_ALL)
#error "wgmma needs -gencode=arch=compute_90a,code=sm_90a"
#endif

namespace voxfuse::detail::cuda {

/// A thread's part of a matrix of 64 rows: of two rows, two neighbours in each eight columns.
template <int Columns>
using WarpgroupSums = float[2][Columns / 4];

/// Makes this thread's stores to scratch visible to wgmma after the next barrier.
__device__ __forceinline__ void publish_to_tensor_cores() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

/// Keeps the compiler from moving uses of the sums across this point.
template <int Count>
__device__ __forceinline__ void pin(float (&sums)[2][Count]) {
#pragma unroll
  for (int i = 0; i < Count; ++i) asm volatile("" : "+f"(sums[0][i]), "+f"(sums[1][i])::"memory");
}

__device__ __forceinline__ void begin_products() {
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

__device__ __forceinline__ void commit_products() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

/// Waits for all but the last `Pending` commits.
template <int Pending>
__device__ __forceinline__ void wait_for_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

/// The upper word of a descriptor: the 16-byte units from eight columns to the next eight.
inline constexpr std::uint32_t eight_columns = 8;

// An asm statement cannot take an array.
#define VOXFUSE_TILE(i)                                                       \
  "+f"(sums[0][2 * (i)]), "+f"(sums[0][2 * (i) + 1]), "+f"(sums[1][2 * (i)]), \
      "+f"(sums[1][2 * (i) + 1])

/// sums = a (64 x 16) * b, plus the old sums if it `Accumulates`. `b` describes an unswizzled
/// matrix in scratch, with 16 bytes of K for each column. In units of 16 bytes, its lower half is
/// the address, and its upper half the way to the second 16 bytes of K.
template <bool Accumulates>
__device__ __forceinline__ void wgmma(WarpgroupSums<136>& sums, const Fragment& a,
                                      std::uint32_t b) {
  asm volatile(
      "{ .reg .b64 b; "
      "mov.b64 b, {%72, %73}; wgmma.mma_async.sync.aligned.m64n136k16.f32.f16.f16 "
      "{%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, "
      "%19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, %32, %33, %34, %35, "
      "%36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49, %50, %51, %52, "
      "%53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63, %64, %65, %66, %67}, "
      "{%68, %69, %70, %71}, b, %74, 1, 1, 0; }"
      : VOXFUSE_TILE(0), VOXFUSE_TILE(1), VOXFUSE_TILE(2), VOXFUSE_TILE(3), VOXFUSE_TILE(4),
        VOXFUSE_TILE(5), VOXFUSE_TILE(6), VOXFUSE_TILE(7), VOXFUSE_TILE(8), VOXFUSE_TILE(9),
        VOXFUSE_TILE(10), VOXFUSE_TILE(11), VOXFUSE_TILE(12), VOXFUSE_TILE(13), VOXFUSE_TILE(14),
        VOXFUSE_TILE(15), VOXFUSE_TILE(16)
      : "r"(a.pairs[0]), "r"(a.pairs[1]), "r"(a.pairs[2]), "r"(a.pairs[3]), "r"(b),
        "r"(eight_columns), "n"(Accumulates ? 1 : 0));
}

template <bool Accumulates>
__device__ __forceinline__ void wgmma(WarpgroupSums<256>& sums, const Fragment& a,
                                      std::uint32_t b) {
  asm volatile(
      "{ .reg .b64 b; "
      "mov.b64 b, {%132, %133}; wgmma.mma_async.sync.aligned.m64n256k16.f32.f16.f16 "
      "{%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, "
      "%19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, %32, %33, %34, %35, "
      "%36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49, %50, %51, %52, "
      "%53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63, %64, %65, %66, %67, %68, %69, "
      "%70, %71, %72, %73, %74, %75, %76, %77, %78, %79, %80, %81, %82, %83, %84, %85, %86, "
      "%87, %88, %89, %90, %91, %92, %93, %94, %95, %96, %97, %98, %99, %100, %101, %102, %103, "
      "%104, %105, %106, %107, %108, %109, %110, %111, %112, %113, %114, %115, %116, %117, "
      "%118, %119, %120, %121, %122, %123, %124, %125, %126, %127}, "
      "{%128, %129, %130, %131}, b, %134, 1, 1, 0; }"
      : VOXFUSE_TILE(0), VOXFUSE_TILE(1), VOXFUSE_TILE(2), VOXFUSE_TILE(3), VOXFUSE_TILE(4),
        VOXFUSE_TILE(5), VOXFUSE_TILE(6), VOXFUSE_TILE(7), VOXFUSE_TILE(8), VOXFUSE_TILE(9),
        VOXFUSE_TILE(10), VOXFUSE_TILE(11), VOXFUSE_TILE(12), VOXFUSE_TILE(13), VOXFUSE_TILE(14),
        VOXFUSE_TILE(15), VOXFUSE_TILE(16), VOXFUSE_TILE(17), VOXFUSE_TILE(18), VOXFUSE_TILE(19),
        VOXFUSE_TILE(20), VOXFUSE_TILE(21), VOXFUSE_TILE(22), VOXFUSE_TILE(23), VOXFUSE_TILE(24),
        VOXFUSE_TILE(25), VOXFUSE_TILE(26), VOXFUSE_TILE(27), VOXFUSE_TILE(28), VOXFUSE_TILE(29),
        VOXFUSE_TILE(30), VOXFUSE_TILE(31)
      : "r"(a.pairs[0]), "r"(a.pairs[1]), "r"(a.pairs[2]), "r"(a.pairs[3]), "r"(b),
        "r"(eight_columns), "n"(Accumulates ? 1 : 0));
}

#undef VOXFUSE_TILE

}  // namespace voxfuse::detail::cuda
