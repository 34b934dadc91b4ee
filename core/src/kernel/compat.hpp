// All that differs between the supported Kokkos versions.
#pragma once

// The host's vector routines share the plain data and the formulas, but are compiled without
// Kokkos.
#ifdef VOXFUSE_WITHOUT_KOKKOS
#include <cmath>
#define KOKKOS_FORCEINLINE_FUNCTION __attribute__((always_inline)) inline
#else
#include <Kokkos_Core.hpp>
#endif

// Kokkos leaves its macro unset for Clang, so a back end may ask for these itself.
#if defined(KOKKOS_ENABLE_PRAGMA_UNROLL) || defined(VOXFUSE_COMPILER_UNROLLS)
#define VOXFUSE_UNROLL _Pragma("unroll")
#define VOXFUSE_UNROLL_BY_8 _Pragma("unroll 8")
#define VOXFUSE_KEEP_LOOP _Pragma("unroll 1")
#else
#define VOXFUSE_UNROLL
#define VOXFUSE_UNROLL_BY_8
#define VOXFUSE_KEEP_LOOP
#endif

namespace voxfuse::detail {

#if defined(VOXFUSE_WITHOUT_KOKKOS)
namespace math = std;
#elif KOKKOS_VERSION >= 30700
namespace math = Kokkos;
#else
namespace math = Kokkos::Experimental;
#endif

template <class ExecutionSpace>
void wait_for(const ExecutionSpace& exec) {
#if KOKKOS_VERSION >= 30600
  exec.fence("voxfuse::wait");
#else
  exec.fence();
#endif
}

}  // namespace voxfuse::detail
