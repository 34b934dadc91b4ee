// Runs a kernel on its arguments where the launch has put them. Kokkos takes them by value, and
// for kernels of this size Clang then copies all 2 KB to the private memory of every thread.
#pragma once

#include <Kokkos_Core.hpp>
#include <cstdint>

namespace voxfuse::detail::hip {

template <class Kernel>
struct InPlace {
  static_assert(sizeof(Kernel) <= 3584, "Kokkos passes 4 KB as arguments, its own included.");

  /// Shows that Kokkos has put its functor first. A version that does not would stop the kernel.
  std::uint64_t seal = 0x76'6f78'6675'7365;
  Kernel kernel;

  template <class Team>
  __device__ __forceinline__ void operator()(const Team& team) const {
    using Constant = const __attribute__((address_space(4))) InPlace;
    auto* arguments = (Constant*)__builtin_amdgcn_kernarg_segment_ptr();
    if (arguments->seal != seal || team.league_size() != static_cast<int>(gridDim.x)) {
      __builtin_trap();
    }
    // Opaque, or all arguments are loaded at the start and kept in registers.
    asm volatile("" : "+s"(arguments));
    ((const InPlace*)arguments)->kernel(team);
    // Each team has a block to itself, so Kokkos' loop over the league need keep no registers.
    __builtin_amdgcn_endpgm();
  }
};

}  // namespace voxfuse::detail::hip
