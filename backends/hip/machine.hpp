// How the shared kernel code runs on AMD GPUs. Include this before any kernel.
#pragma once

#define VOXFUSE_COMPILER_UNROLLS

#include <cstddef>

#include "hip/in_place.hpp"
#include "kernel/indexing.hpp"
#include "kernel/machine.hpp"

namespace voxfuse::detail {

template <>
struct Machine<Kokkos::HIP> : PlainMachine<false> {
  static constexpr int team_scratch_bytes = 64 << 10;  ///< all of a compute unit's

  /// HIP counts waves on each of a compute unit's four vector units, not teams.
  static constexpr int occupancy_bound(int teams) {
    constexpr int lanes_of_all_units = 4 * 64;
    return divide_up(teams * team_size, lanes_of_all_units);
  }

  template <class Kernel>
  static hip::InPlace<Kernel> functor_of(const Kernel& kernel) {
    return {.kernel = kernel};
  }

#ifdef __HIP_DEVICE_COMPILE__
  /// Kokkos' own barrier first asks whether the team is a whole block, which ours always are.
  template <class Team>
  KOKKOS_FORCEINLINE_FUNCTION static void barrier(const Team& /*team*/) {
    __syncthreads();
  }

  template <class T>
  KOKKOS_FORCEINLINE_FUNCTION static T afresh(T number) {
    asm volatile("" : "+v"(number));
    return number;
  }

  KOKKOS_FORCEINLINE_FUNCTION static void hold_loads() { __builtin_amdgcn_sched_barrier(0); }

  /// An opaque offset, as an opaque pointer would hide that the memory is constant.
  template <class Part>
  KOKKOS_FORCEINLINE_FUNCTION static const Part& reread(const Part& part) {
    unsigned zero = 0;
    asm volatile("" : "+s"(zero));
    const auto* const bytes = reinterpret_cast<const std::byte*>(&part);
    return *reinterpret_cast<const Part*>(bytes + zero * alignof(Part));
  }
#endif
};

}  // namespace voxfuse::detail
