// The instructions of NVIDIA GPUs for the shared kernel code. Include this before any kernel.
#pragma once

#include "kernel/machine.hpp"

namespace voxfuse::detail {

template <>
struct Machine<Kokkos::Cuda> : PlainMachine<false> {
#ifdef __CUDA_ARCH__
  using PlainMachine::exp;
  using PlainMachine::inverse;
  using PlainMachine::max;
  using PlainMachine::min;
  using PlainMachine::narrow;
  using PlainMachine::narrow_pair;
  using PlainMachine::widen;

  /// Kokkos' own barrier first asks whether the team is a whole block, which ours always are.
  template <class Team>
  KOKKOS_FORCEINLINE_FUNCTION static void barrier(const Team& /*team*/) {
    __syncthreads();
  }

  /// Opaque, or the compiler multiplies each address out anew.
  template <class T>
  KOKKOS_FORCEINLINE_FUNCTION static void advance(T*& global, std::int64_t stride) {
    asm volatile("add.s64 %0, %0, %1;" : "+l"(global) : "l"(stride * sizeof(T)));
    __builtin_assume(__isGlobal(global));
  }

  /// These two are opaque too, or the compiler splits a packet to share code with a scalar path.
  template <class Packet>
  KOKKOS_FORCEINLINE_FUNCTION static Packet load(const void* global) {
    if constexpr (sizeof(Packet) == sizeof(uint2)) {
      uint2 w;
      asm volatile("ld.global.v2.b32 {%0, %1}, [%2];" : "=r"(w.x), "=r"(w.y) : "l"(global));
      return same_bits<Packet>(w);
    } else if constexpr (sizeof(Packet) == sizeof(uint4)) {
      uint4 w;
      asm volatile("ld.global.v4.b32 {%0, %1, %2, %3}, [%4];"
                   : "=r"(w.x), "=r"(w.y), "=r"(w.z), "=r"(w.w)
                   : "l"(global));
      return same_bits<Packet>(w);
    } else {
      return PlainMachine::load<Packet>(global);
    }
  }

  template <class Packet>
  KOKKOS_FORCEINLINE_FUNCTION static void store(void* global, const Packet& packet) {
    if constexpr (sizeof(Packet) == sizeof(uint2)) {
      const auto w = same_bits<uint2>(packet);
      asm volatile("st.global.v2.b32 [%0], {%1, %2};" ::"l"(global), "r"(w.x), "r"(w.y));
    } else if constexpr (sizeof(Packet) == sizeof(uint4)) {
      const auto w = same_bits<uint4>(packet);
      asm volatile("st.global.v4.b32 [%0], {%1, %2, %3, %4};" ::"l"(global), "r"(w.x), "r"(w.y),
                   "r"(w.z), "r"(w.w));
    } else {
      PlainMachine::store(global, packet);
    }
  }

  KOKKOS_FORCEINLINE_FUNCTION static float exp(float x) {
    x *= 1.4426950408889634F;
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
  }

  KOKKOS_FORCEINLINE_FUNCTION static float inverse(float x) {
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
  }

  KOKKOS_FORCEINLINE_FUNCTION static float widen(Float16 x) {
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
    return wide;
  }

  KOKKOS_FORCEINLINE_FUNCTION static Float16 narrow(float x, std::type_identity<Float16> /*to*/) {
    Float16 rounded;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(rounded.bits) : "f"(x));
    return rounded;
  }

#if __CUDA_ARCH__ >= 800
  KOKKOS_FORCEINLINE_FUNCTION static BFloat16 narrow(float x, std::type_identity<BFloat16> /*to*/) {
    BFloat16 rounded;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(rounded.bits) : "f"(x));
    return rounded;
  }

  KOKKOS_FORCEINLINE_FUNCTION static std::uint32_t narrow_pair(float first, float second,
                                                               std::type_identity<Float16> /*to*/) {
    std::uint32_t word;
    asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(word) : "f"(first), "f"(second));
    return word;
  }

  KOKKOS_FORCEINLINE_FUNCTION static std::uint32_t narrow_pair(
      float first, float second, std::type_identity<BFloat16> /*to*/) {
    std::uint32_t word;
    asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(word) : "f"(first), "f"(second));
    return word;
  }

  KOKKOS_FORCEINLINE_FUNCTION static float max(float a, float b) {
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
  }

  KOKKOS_FORCEINLINE_FUNCTION static float min(float a, float b) {
    asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
  }
#endif
#endif
};

namespace cuda {
using M = Machine<Kokkos::Cuda>;
}

}  // namespace voxfuse::detail
