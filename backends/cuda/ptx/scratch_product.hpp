// The warpgroup product of two matrices in scratch.
#pragma once

#include <cstdint>

#include "cuda/ptx/wgmma.hpp"

namespace voxfuse::detail::cuda {

/// A thread's part of 64 rows, for each 16 columns: [columns / 8][row / 8][column % 2].
template <int Units>
using UnitSums = float[Units][8];

template <int Units>
__device__ __forceinline__ void pin_units(UnitSums<Units>& sums) {
#pragma unroll
  for (int i = 0; i < 8 * Units; ++i) asm volatile("" : "+f"(sums[i / 8][i % 8])::"memory");
}

// An asm statement cannot take an array. Its other operands come first, to keep their numbers.
#define VOXFUSE_EIGHT(u)                                                                    \
  "+f"(sums[u][0]), "+f"(sums[u][1]), "+f"(sums[u][2]), "+f"(sums[u][3]), "+f"(sums[u][4]), \
      "+f"(sums[u][5]), "+f"(sums[u][6]), "+f"(sums[u][7])
#define VOXFUSE_SUMS_1 VOXFUSE_EIGHT(0)
#define VOXFUSE_SUMS_2 VOXFUSE_SUMS_1, VOXFUSE_EIGHT(1)
#define VOXFUSE_SUMS_3 VOXFUSE_SUMS_2, VOXFUSE_EIGHT(2)
#define VOXFUSE_SUMS_4 VOXFUSE_SUMS_3, VOXFUSE_EIGHT(3)
#define VOXFUSE_SUMS_5 VOXFUSE_SUMS_4, VOXFUSE_EIGHT(4)
#define VOXFUSE_SUMS_6 VOXFUSE_SUMS_5, VOXFUSE_EIGHT(5)
#define VOXFUSE_SUMS_7 VOXFUSE_SUMS_6, VOXFUSE_EIGHT(6)
#define VOXFUSE_SUMS_8 VOXFUSE_SUMS_7, VOXFUSE_EIGHT(7)
#define VOXFUSE_SUMS_9 VOXFUSE_SUMS_8, VOXFUSE_EIGHT(8)
#define VOXFUSE_NAMES_1 "%4, %5, %6, %7, %8, %9, %10, %11"
#define VOXFUSE_NAMES_2 VOXFUSE_NAMES_1 ", %12, %13, %14, %15, %16, %17, %18, %19"
#define VOXFUSE_NAMES_3 VOXFUSE_NAMES_2 ", %20, %21, %22, %23, %24, %25, %26, %27"
#define VOXFUSE_NAMES_4 VOXFUSE_NAMES_3 ", %28, %29, %30, %31, %32, %33, %34, %35"
#define VOXFUSE_NAMES_5 VOXFUSE_NAMES_4 ", %36, %37, %38, %39, %40, %41, %42, %43"
#define VOXFUSE_NAMES_6 VOXFUSE_NAMES_5 ", %44, %45, %46, %47, %48, %49, %50, %51"
#define VOXFUSE_NAMES_7 VOXFUSE_NAMES_6 ", %52, %53, %54, %55, %56, %57, %58, %59"
#define VOXFUSE_NAMES_8 VOXFUSE_NAMES_7 ", %60, %61, %62, %63, %64, %65, %66, %67"
#define VOXFUSE_NAMES_9 VOXFUSE_NAMES_8 ", %68, %69, %70, %71, %72, %73, %74, %75"
#define VOXFUSE_PRODUCT(columns, units)                                           \
  asm volatile(                                                                   \
      "{ .reg .b64 a, b; .reg .pred p; mov.b64 a, {%0, %1}; mov.b64 b, {%2, 8}; " \
      "setp.ne.b32 p, %3, 0; wgmma.mma_async.sync.aligned.m64n" #columns          \
      "k16.f32.f16.f16 {" VOXFUSE_NAMES_##units "}, a, b, p, 1, 1, 0, 0; }"       \
      : "+r"(a), "+r"(group_stride), "+r"(b), "+r"(accumulates), VOXFUSE_SUMS_##units)

/// The first `Columns` of the sums = a (64 x 16) * b, plus the old sums if it `accumulates`. Both
/// are unswizzled, and described as in `wgmma`. From 8 rows of `a` to the next is `group_stride`.
template <int Columns, int Units>
__device__ __forceinline__ void multiply_in_scratch(UnitSums<Units>& sums, std::uint32_t a,
                                                    std::uint32_t group_stride, std::uint32_t b,
                                                    int accumulates) {
  static_assert(Columns % 16 == 0 && Columns >= 32 && Columns != 112 && Columns <= 144);
  if constexpr (Columns == 32) VOXFUSE_PRODUCT(32, 2);
  if constexpr (Columns == 48) VOXFUSE_PRODUCT(48, 3);
  if constexpr (Columns == 64) VOXFUSE_PRODUCT(64, 4);
  if constexpr (Columns == 80) VOXFUSE_PRODUCT(80, 5);
  if constexpr (Columns == 96) VOXFUSE_PRODUCT(96, 6);
  if constexpr (Columns == 128) VOXFUSE_PRODUCT(128, 8);
  if constexpr (Columns == 144) VOXFUSE_PRODUCT(144, 9);
}

}  // namespace voxfuse::detail::cuda
