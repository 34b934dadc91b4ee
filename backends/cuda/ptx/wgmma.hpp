// Hopper's warpgroup matrix instructions.
#pragma once

#include <cstdint>

#include "cuda/ptx/instructions.hpp"

#if defined(__CUDA_ARCH__) && !defined(__CUDA_ARCH_FEAT_SM90_ALL)
#error "wgmma needs -gencode=arch=compute_90a,code=sm_90a"
#endif

namespace voxfuse::detail::cuda {

/// Makes this thread's stores to scratch visible to wgmma after the next barrier.
__device__ __forceinline__ void publish_to_tensor_cores() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

__device__ __forceinline__ void begin_products() {
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

__device__ __forceinline__ void commit_products() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

/// For all but the last so many commits.
template <int Pending = 0>
__device__ __forceinline__ void wait_for_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

/// A thread's part of 64 rows, for each 16 columns: [columns / 8][row / 8][column % 2].
template <int Units>
using UnitSums = float[Units][8];

template <int Units>
__device__ __forceinline__ void pin_units(UnitSums<Units>& sums) {
#pragma unroll
  for (int i = 0; i < 8 * Units; ++i) asm volatile("" : "+f"(sums[i / 8][i % 8])::"memory");
}

// An asm statement cannot take an array. Its other operands come first, to keep their numbers.
#define VOXFUSE_EIGHT(as, u)                                                                      \
  as(sums[u][0]), as(sums[u][1]), as(sums[u][2]), as(sums[u][3]), as(sums[u][4]), as(sums[u][5]), \
      as(sums[u][6]), as(sums[u][7])
#define VOXFUSE_SUMS_1(as) VOXFUSE_EIGHT(as, 0)
#define VOXFUSE_SUMS_2(as) VOXFUSE_SUMS_1(as), VOXFUSE_EIGHT(as, 1)
#define VOXFUSE_SUMS_3(as) VOXFUSE_SUMS_2(as), VOXFUSE_EIGHT(as, 2)
#define VOXFUSE_SUMS_4(as) VOXFUSE_SUMS_3(as), VOXFUSE_EIGHT(as, 3)
#define VOXFUSE_SUMS_5(as) VOXFUSE_SUMS_4(as), VOXFUSE_EIGHT(as, 4)
#define VOXFUSE_SUMS_6(as) VOXFUSE_SUMS_5(as), VOXFUSE_EIGHT(as, 5)
#define VOXFUSE_SUMS_7(as) VOXFUSE_SUMS_6(as), VOXFUSE_EIGHT(as, 6)
#define VOXFUSE_SUMS_8(as) VOXFUSE_SUMS_7(as), VOXFUSE_EIGHT(as, 7)
#define VOXFUSE_SUMS_9(as) VOXFUSE_SUMS_8(as), VOXFUSE_EIGHT(as, 8)
#define VOXFUSE_NAMES_1 "%3, %4, %5, %6, %7, %8, %9, %10"
#define VOXFUSE_NAMES_2 VOXFUSE_NAMES_1 ", %11, %12, %13, %14, %15, %16, %17, %18"
#define VOXFUSE_NAMES_3 VOXFUSE_NAMES_2 ", %19, %20, %21, %22, %23, %24, %25, %26"
#define VOXFUSE_NAMES_4 VOXFUSE_NAMES_3 ", %27, %28, %29, %30, %31, %32, %33, %34"
#define VOXFUSE_NAMES_5 VOXFUSE_NAMES_4 ", %35, %36, %37, %38, %39, %40, %41, %42"
#define VOXFUSE_NAMES_6 VOXFUSE_NAMES_5 ", %43, %44, %45, %46, %47, %48, %49, %50"
#define VOXFUSE_NAMES_7 VOXFUSE_NAMES_6 ", %51, %52, %53, %54, %55, %56, %57, %58"
#define VOXFUSE_NAMES_8 VOXFUSE_NAMES_7 ", %59, %60, %61, %62, %63, %64, %65, %66"
#define VOXFUSE_NAMES_9 VOXFUSE_NAMES_8 ", %67, %68, %69, %70, %71, %72, %73, %74"
#define VOXFUSE_PRODUCT_AS(columns, units, as, adds)                                         \
  asm volatile(                                                                              \
      "{ .reg .b64 a, b; mov.b64 a, {%0, %1}; mov.b64 b, {%2, 8}; "                          \
      "wgmma.mma_async.sync.aligned.m64n" #columns "k16.f32.f16.f16 {" VOXFUSE_NAMES_##units \
      "}, a, b, " #adds ", 1, 1, 0, 0; }"                                                    \
      : "+r"(a), "+r"(group_stride), "+r"(b), VOXFUSE_SUMS_##units(as))
#define VOXFUSE_PRODUCT(columns, units)          \
  if constexpr (Units == (units) && Adds) {      \
    VOXFUSE_PRODUCT_AS(columns, units, "+f", 1); \
  } else if constexpr (Units == (units)) {       \
    VOXFUSE_PRODUCT_AS(columns, units, "=f", 0); \
  }

/// sums = a (64 x 16) * b, plus the old sums if it `Adds`. Both lie in
/// scratch unswizzled, with 16 bytes of K in a row. In units of 16 bytes, the lower half of `a` and
/// of `b` is the address, and the upper half the way to the second 16 bytes of K. From 8 rows of
/// `a` to the next is `group_stride`.
template <bool Adds, int Units>
__device__ __forceinline__ void multiply_in_scratch(UnitSums<Units>& sums, std::uint32_t a,
                                                    std::uint32_t group_stride, std::uint32_t b) {
  static_assert(Units >= 2 && Units != 7 && Units <= 9);
  // NOLINTBEGIN(bugprone-branch-clone): the instructions differ
  VOXFUSE_PRODUCT(32, 2)
  VOXFUSE_PRODUCT(48, 3)
  VOXFUSE_PRODUCT(64, 4)
  VOXFUSE_PRODUCT(80, 5)
  VOXFUSE_PRODUCT(96, 6)
  VOXFUSE_PRODUCT(128, 8)
  VOXFUSE_PRODUCT(144, 9)
  // NOLINTEND(bugprone-branch-clone)
}

#define VOXFUSE_HELD_AS(columns, units, type, a_names)                           \
  asm volatile(                                                                  \
      "{ .reg .b64 b; .reg .pred p; mov.b64 b, {%0, %1}; setp.ne.b32 p, %2, 0; " \
      "wgmma.mma_async.sync.aligned.m64n" #columns "k16.f32." type "." type      \
      " {" VOXFUSE_NAMES_##units "}, {" a_names "}, b, p, 1, 1, 1; }"            \
      : "+r"(b), "+r"(octet_stride), "+r"(adds), VOXFUSE_SUMS_##units("+f")      \
      : "r"(a.pairs[0]), "r"(a.pairs[1]), "r"(a.pairs[2]), "r"(a.pairs[3]))
#define VOXFUSE_HELD(columns, units, a_names)         \
  if constexpr (Units == (units) && AreBFloat16) {    \
    VOXFUSE_HELD_AS(columns, units, "bf16", a_names); \
  } else if constexpr (Units == (units)) {            \
    VOXFUSE_HELD_AS(columns, units, "f16", a_names);  \
  }

/// The `b` of `multiply_held` for an address in scratch. Adding 1 moves it by 16 bytes.
__device__ __forceinline__ std::uint32_t held_operand_at(std::uint32_t address) {
  return (address / 16 & 0x3fffU) | 8U << 16U;
}

/// As `multiply_in_scratch`, but with each warp's 16 rows of `a` in registers, which must not
/// change until it has ended. Here 16 bytes of `b` are 8 columns, and K runs on through 16
/// neighbouring such entries.
template <bool AreBFloat16, int Units>
__device__ __forceinline__ void multiply_held(UnitSums<Units>& sums, const Fragment& a,
                                              std::uint32_t b, std::uint32_t octet_stride,
                                              int adds) {
  static_assert(Units >= 2 && Units != 5 && Units <= 6);
  // NOLINTBEGIN(bugprone-branch-clone): the instructions differ
  VOXFUSE_HELD(32, 2, "%19, %20, %21, %22")
  VOXFUSE_HELD(48, 3, "%27, %28, %29, %30")
  VOXFUSE_HELD(64, 4, "%35, %36, %37, %38")
  VOXFUSE_HELD(96, 6, "%51, %52, %53, %54")
  // NOLINTEND(bugprone-branch-clone)
}

}  // namespace voxfuse::detail::cuda
