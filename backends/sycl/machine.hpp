// How the shared kernel code runs on SYCL.
#pragma once

#include <type_traits>

#include "kernel/machine.hpp"

namespace voxfuse::detail {

template <>
struct Machine<Kokkos::SYCL> : PlainMachine<false> {
  template <class Kernel>
  static const Kernel& functor_of(const Kernel& kernel) {
    static_assert(
        sizeof(Kernel) < 1800 && std::is_trivially_copyable_v<Kernel>,
        "Kokkos would allocate a buffer for this kernel, and wait for it at each launch.");
    return kernel;
  }
};

}  // namespace voxfuse::detail
