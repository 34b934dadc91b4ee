// Runs a kernel on its arguments where the launch has put them. Kokkos takes them by value, and
// for kernels of this size Clang then copies all 2 KB to the private memory of every thread.
#pragma once

#include <Kokkos_Core.hpp>
#include <cstdint>

namespace voxfuse::detail::hip {

template <class Kernel>
struct InPlace {
  static_assert(sizeof(Kernel) <= 3584, "Kokkos passes 4 KB as arguments, its own included.");

  /// Kokkos puts its functor first. If a version should not, this stops the kernel.
  std::uint64_t seal = 0x76'6f78'6675'7365;
  Kernel kernel;

  template <class Team>
  __device__ __forceinline__ void operator()(const Team& team) const {
    using Constant = const __attribute__((address_space(4))) InPlace;
    auto* arguments = (Constant*)__builtin_amdgcn_kernarg_segment_ptr();
    if (arguments->seal != seal) __builtin_trap();
    // Opaque, or all arguments are loaded before Kokkos' loop over the league.
    asm volatile("" : "+s"(arguments));
    ((const InPlace*)arguments)->kernel(team);
  }
};

}  // namespace voxfuse::detail::hip
