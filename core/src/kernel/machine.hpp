// What the shared kernel code asks of an execution space. A back end may specialise `Machine` to
// use its own instructions.
#pragma once

#include <cstdint>
#include <type_traits>
#include <voxfuse/float16.hpp>

#include "kernel/compat.hpp"

namespace voxfuse::detail {

inline constexpr int gpu_team_size = 128;

template <bool OnHost>
struct PlainMachine {
  static constexpr bool on_host = OnHost;
  /// A CPU core is a team of one. Results never depend on the team size.
  static constexpr int team_size = OnHost ? 1 : gpu_team_size;
  /// Tiles are tuned for 48 KB, less what Kokkos sets aside. Kokkos 5.2 offers a team all of a CUDA
  /// multiprocessor's scratch, and a tile of that size would leave no room for a second team.
  static constexpr int team_scratch_bytes = (48 << 10) - 8216;

  /// The second number of `Kokkos::LaunchBounds`, for so many teams on a multiprocessor.
  static constexpr int occupancy_bound(int teams) { return teams; }

  /// What Kokkos is given to launch.
  template <class Kernel>
  static const Kernel& functor_of(const Kernel& kernel) {
    return kernel;  // NOLINT(bugprone-return-const-ref-from-parameter): launched at once
  }

  template <class Team>
  KOKKOS_FORCEINLINE_FUNCTION static void barrier(const Team& team) {
    team.team_barrier();
  }

  /// The same number. A back end that is short of registers hides it from the compiler here, so
  /// that no work on it moves across this point.
  template <class T>
  KOKKOS_FORCEINLINE_FUNCTION static T afresh(T number) {
    return number;
  }
  /// Likewise for a part of the kernel's arguments, which is then loaded again, not kept.
  template <class Part>
  KOKKOS_FORCEINLINE_FUNCTION static const Part& reread(const Part& part) {
    return part;  // NOLINT(bugprone-return-const-ref-from-parameter): never a temporary
  }

  /// Such a back end starts no later load before this point.
  KOKKOS_FORCEINLINE_FUNCTION static void hold_loads() {}

  /// Moves a pointer into a tensor.
  template <class T>
  KOKKOS_FORCEINLINE_FUNCTION static void advance(T*& global, std::int64_t stride) {
    global += stride;
  }

  /// Move a `Packet` from and to a tensor.
  template <class Packet>
  KOKKOS_FORCEINLINE_FUNCTION static Packet load(const void* global) {
    return *static_cast<const Packet*>(global);
  }
  template <class Packet>
  KOKKOS_FORCEINLINE_FUNCTION static void store(void* global, const Packet& packet) {
    *static_cast<Packet*>(global) = packet;
  }

  /// Unlike fmax and fmin, these two keep NaN.
  template <class T>
  KOKKOS_FORCEINLINE_FUNCTION static T max(T a, T b) {
    return b > a || b != b ? b : a;  // NOLINT(misc-redundant-expression): tests for NaN
  }
  template <class T>
  KOKKOS_FORCEINLINE_FUNCTION static T min(T a, T b) {
    return b < a || b != b ? b : a;  // NOLINT(misc-redundant-expression): tests for NaN
  }

  /// These two may be off by a few units in the last place, and may flush tiny results to zero.
  template <class T>
  KOKKOS_FORCEINLINE_FUNCTION static T exp(T x) {
    return math::exp(x);
  }
  template <class T>
  KOKKOS_FORCEINLINE_FUNCTION static T inverse(T x) {
    return 1 / x;
  }

  template <class T>
  KOKKOS_FORCEINLINE_FUNCTION static T erf(T x) {
    return math::erf(x);
  }
  template <class T>
  KOKKOS_FORCEINLINE_FUNCTION static T tanh(T x) {
    return math::tanh(x);
  }

  /// Conversions of two-byte elements. Kernels call them through `kernel/storage.hpp`.
  template <class Element>
  KOKKOS_FORCEINLINE_FUNCTION static float widen(Element x) {
    return static_cast<float>(x);
  }
  template <class Element>
  KOKKOS_FORCEINLINE_FUNCTION static Element narrow(float x, std::type_identity<Element> /*to*/) {
    return Element(x);
  }
  template <class Element>
  KOKKOS_FORCEINLINE_FUNCTION static std::uint32_t narrow_pair(float first, float second,
                                                               std::type_identity<Element> /*to*/) {
    return Element(first).bits | std::uint32_t{Element(second).bits} << 16U;
  }
};

template <class ExecutionSpace>
struct Machine
    : PlainMachine<Kokkos::SpaceAccessibility<ExecutionSpace, Kokkos::HostSpace>::accessible> {};

}  // namespace voxfuse::detail
