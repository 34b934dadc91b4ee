// Measures the tensor cores' rate. A team adds the same 64 x 16 x 256 product to its sums over and
// over: with one wgmma where this file is compiled for sm_90a, or else with 32 mma in each warp.
#include <algorithm>
#include <cstdint>

#include "cuda/engines.hpp"
#include "cuda/machine.hpp"
#include "kernel/team.hpp"

namespace voxfuse::detail::cuda {
namespace {

constexpr int rows = 64;
constexpr int depth = 16;
constexpr int columns = 256;
constexpr int products_a_round = 4;
constexpr int operand_words = depth * columns / 2;
constexpr int scratch_bytes = 4 * operand_words;

using Sums = float[columns / 8][4];

/// Two halves of either sign in [0.5, 1). Zeros would draw less power, and so run faster.
__device__ __forceinline__ std::uint32_t random_pair(std::uint32_t seed) {
  std::uint32_t bits = (seed + 1) * 0x9e3779b9U;
  bits = (bits ^ bits >> 15U) * 0x85ebca6bU;
  return ((bits ^ bits >> 13U) & 0x83ff83ffU) | 0x38003800U;
}

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

#define VOXFUSE_TILE(i) "+f"(sums[i][0]), "+f"(sums[i][1]), "+f"(sums[i][2]), "+f"(sums[i][3])
#define VOXFUSE_TILES(i) \
  VOXFUSE_TILE(i), VOXFUSE_TILE((i) + 1), VOXFUSE_TILE((i) + 2), VOXFUSE_TILE((i) + 3)
#define VOXFUSE_SUMS                                                                          \
  VOXFUSE_TILES(0), VOXFUSE_TILES(4), VOXFUSE_TILES(8), VOXFUSE_TILES(12), VOXFUSE_TILES(16), \
      VOXFUSE_TILES(20), VOXFUSE_TILES(24), VOXFUSE_TILES(28)

__device__ __forceinline__ void multiply(Sums& sums, const std::uint32_t (&a)[4],
                                         const std::uint32_t* b, int rounds) {
  // In units of 16 bytes: the start, the second half of the depth, and the next 8 columns.
  const std::uint64_t descriptor =
      __cvta_generic_to_shared(b) / 16 | std::uint64_t{columns} << 16U | std::uint64_t{8} << 32U;
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  __syncthreads();
  VOXFUSE_KEEP_LOOP
  for (int round = 0; round < rounds; ++round) {
    asm volatile("wgmma.fence.sync.aligned;" : VOXFUSE_SUMS ::"memory");
    VOXFUSE_UNROLL
    for (int product = 0; product < products_a_round; ++product) {
      asm volatile(
          "wgmma.mma_async.sync.aligned.m64n256k16.f32.f16.f16 {"
          "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, "
          "%14, %15, %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, "
          "%28, %29, %30, %31, %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, "
          "%42, %43, %44, %45, %46, %47, %48, %49, %50, %51, %52, %53, %54, %55, "
          "%56, %57, %58, %59, %60, %61, %62, %63, %64, %65, %66, %67, %68, %69, "
          "%70, %71, %72, %73, %74, %75, %76, %77, %78, %79, %80, %81, %82, %83, "
          "%84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95, %96, %97, "
          "%98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111, "
          "%112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, "
          "%126, %127}, "
          "{%128, %129, %130, %131}, %132, 1, 1, 1, 0;"
          : VOXFUSE_SUMS
          : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(descriptor));
    }
    // The multiprocessor's other team keeps the units busy meanwhile.
    asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
                 : VOXFUSE_SUMS ::"memory");
  }
}

#else

__device__ __forceinline__ void multiply(Sums& sums, const std::uint32_t (&a)[4],
                                         const std::uint32_t* b, int rounds) {
  const std::uint32_t b0 = b[threadIdx.y];
  const std::uint32_t b1 = b[threadIdx.y + gpu_team_size];
  VOXFUSE_KEEP_LOOP
  for (int product = 0; product < rounds * products_a_round; ++product) {
    VOXFUSE_UNROLL
    for (auto& tile : sums) {
      asm volatile(
          "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
          "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
          : "+f"(tile[0]), "+f"(tile[1]), "+f"(tile[2]), "+f"(tile[3])
          : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
    }
  }
}

#endif

struct PeakKernel {
  float* totals;  ///< written so that the products are not dead code
  int rounds;

  template <class Team>
  __device__ void operator()(const Team& team) const {
    auto* const b = team_scratch<std::uint32_t>(team, scratch_bytes);
    for_each_item<M>(team, operand_words, [&](int word) { b[word] = random_pair(word); });
    const std::uint32_t seed = operand_words + 4 * team.team_rank();
    const std::uint32_t a[4]{random_pair(seed), random_pair(seed + 1), random_pair(seed + 2),
                             random_pair(seed + 3)};
    Sums sums{};
    multiply(sums, a, b, rounds);
    float total = 0;
    VOXFUSE_UNROLL
    for (const auto& tile : sums) total += tile[0] + tile[1] + tile[2] + tile[3];
    totals[team.league_rank() * gpu_team_size + team.team_rank()] = total;
  }
};

}  // namespace

double measure_peak(const Kokkos::Cuda& exec) {
  constexpr int rounds = 1024;  // about 4 ms on an H100
  constexpr int trials = 8;     // the first ones raise an idle device's clock
  const int teams = 12 * exec.cuda_device_prop().multiProcessorCount;  // whole waves of 2 or 3
  const Kokkos::View<float*, Kokkos::CudaSpace> totals(
      Kokkos::view_alloc(exec, Kokkos::WithoutInitializing, "voxfuse::peak"),
      teams * gpu_team_size);
  const double flops = 2.0 * rows * depth * columns * products_a_round * rounds * teams;
  double best = 0;
  for (int trial = 0; trial < trials; ++trial) {
    wait_for(exec);
    const Kokkos::Timer timer;
    launch_teams<2>("voxfuse::peak", exec, teams, scratch_bytes, PeakKernel{totals.data(), rounds});
    wait_for(exec);
    best = std::max(best, flops / timer.seconds());
  }
  return best;
}

}  // namespace voxfuse::detail::cuda
