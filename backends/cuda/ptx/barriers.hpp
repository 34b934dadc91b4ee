// Hopper's barriers, bulk copies and shares of registers, for teams whose warps have roles.
#pragma once

#include <cstdint>

#include "cuda/ptx/instructions.hpp"

namespace voxfuse::detail::cuda {

__device__ __forceinline__ void init_barrier(std::uint64_t& barrier, int arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(&barrier)),
               "r"(arrivals)
               : "memory");
}

/// One lane does for the warp.
__device__ __forceinline__ void arrive(std::uint64_t& barrier, bool condition = true) {
  asm volatile(
      "{ .reg .pred p; elect.sync _|p, 0xffffffff; setp.ne.and.b32 p, %1, 0, p;"
      "  @p mbarrier.arrive.shared::cta.b64 _, [%0]; }" ::"r"(shared_address(&barrier)),
      "r"(condition ? 1 : 0)
      : "memory");
}

/// Reads eight bytes of scratch if the phase of this parity has ended, and else gives zeros.
__device__ __forceinline__ uint2 read_if_ready(std::uint64_t& barrier, int parity,
                                               const void* scratch) {
  uint2 words{};
  asm volatile(
      "{ .reg .pred p; mbarrier.test_wait.parity.shared::cta.b64 p, [%2], %3;"
      "  @p ld.shared.v2.u32 {%0, %1}, [%4]; }"
      : "+r"(words.x), "+r"(words.y)
      : "r"(shared_address(&barrier)), "r"(parity), "r"(shared_address(scratch))
      : "memory");
  return words;
}

/// For the phase of this parity to end. In the end it traps, so that no fault hangs the GPU.
__device__ __forceinline__ void wait_for_phase(std::uint64_t& barrier, int parity) {
  asm volatile(
      "{ .reg .pred p; .reg .u32 tries;\n"
      "  mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1;\n"
      "  @p bra DONE;\n"
      "  mov.u32 tries, 0;\n"
      "AGAIN:\n"
      "  mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1, 20000;\n"
      "  @p bra DONE;\n"
      "  add.u32 tries, tries, 1;\n"
      "  setp.lt.u32 p, tries, 0x4000000;\n"
      "  @p bra AGAIN;\n"
      "  trap;\n"
      "DONE: }" ::"r"(shared_address(&barrier)),
      "r"(parity)
      : "memory");
}

/// One lane does for the warp. It completes a phase of a barrier that awaits one arrival.
/// Addresses and size are multiples of 16.
__device__ __forceinline__ void copy_bulk(void* scratch, const void* global, std::uint32_t bytes,
                                          std::uint64_t& barrier) {
  asm volatile(
      "{ .reg .pred p; elect.sync _|p, 0xffffffff;\n"
      "@p mbarrier.arrive.expect_tx.shared::cta.b64 _, [%3], %2;\n"
      "@p cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3]; "
      "}" ::"r"(shared_address(scratch)),
      "l"(global), "r"(bytes), "r"(shared_address(&barrier))
      : "memory");
}

/// Likewise for the box of a tensor map that starts at these coordinates. Its target is aligned to
/// 128 bytes.
__device__ __forceinline__ void copy_box(void* scratch, const void* map, const int (&at)[5],
                                         std::uint32_t bytes, std::uint64_t& barrier) {
  asm volatile(
      "{ .reg .pred p; elect.sync _|p, 0xffffffff;\n"
      "@p mbarrier.arrive.expect_tx.shared::cta.b64 _, [%3], %2;\n"
      "@p cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes "
      "[%0], [%1, {%4, %5, %6, %7, %8}], [%3]; }" ::"r"(shared_address(scratch)),
      "l"(map), "r"(bytes), "r"(shared_address(&barrier)), "r"(at[0]), "r"(at[1]), "r"(at[2]),
      "r"(at[3]), "r"(at[4])
      : "memory");
}

/// Counts this warp, and tells whether it is the last of so many. The count then starts again.
template <int Warps>
__device__ __forceinline__ bool is_last_warp(std::uint32_t& counter) {
  std::uint32_t old = 0;
  asm volatile(
      "{ .reg .pred p; elect.sync _|p, 0xffffffff; @p atom.relaxed.cta.shared.inc.u32 %0, [%1], "
      "%2; }"
      : "+r"(old)
      : "r"(shared_address(&counter)), "n"(Warps - 1)
      : "memory");
  return __any_sync(~0U, old == Warps - 1);
}

/// Named barriers, among threads of which some wait and some only signal. The team's own is 0.
template <int Threads>
__device__ __forceinline__ void meet_at(int barrier) {
  asm volatile("bar.sync %0, %1;" ::"r"(barrier), "n"(Threads) : "memory");
}

template <int Threads>
__device__ __forceinline__ void signal_at(int barrier) {
  asm volatile("bar.arrive %0, %1;" ::"r"(barrier), "n"(Threads) : "memory");
}

template <int Registers>
__device__ __forceinline__ void give_up_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Registers));
}

template <int Registers>
__device__ __forceinline__ void claim_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Registers));
}

}  // namespace voxfuse::detail::cuda
