// The pointwise functions that take no parameter. To add an activation, write its struct and
// list it in `Functions`. `M` is the Machine, and on a CPU `T` may be a vector.
#pragma once

#include <array>
#include <string_view>

#include "kernel/compat.hpp"

namespace voxfuse::detail {

template <class M, class T>
KOKKOS_FORCEINLINE_FUNCTION T clamped(T x, T low, T high) {
  return M::min(M::max(x, low), high);
}

struct Gelu {
  static constexpr std::string_view name = "gelu";
  template <class M, class T>
  KOKKOS_FORCEINLINE_FUNCTION static T of(T x) {
    return T(0.5) * x * (1 + M::erf(x * T(0.70710678118654752440)));
  }
};

struct Sigmoid {
  static constexpr std::string_view name = "sigmoid";
  template <class M, class T>
  KOKKOS_FORCEINLINE_FUNCTION static T of(T x) {
    return M::inverse(1 + M::exp(-x));
  }
};

struct Silu {
  static constexpr std::string_view name = "silu";
  template <class M, class T>
  KOKKOS_FORCEINLINE_FUNCTION static T of(T x) {
    return x * Sigmoid::of<M>(x);
  }
};

struct Mish {
  static constexpr std::string_view name = "mish";
  /// tanh(log(1 + e)) = n / (n + 2) with n = e (e + 2). From 20 on that is 1, even in double.
  template <class M, class T>
  KOKKOS_FORCEINLINE_FUNCTION static T of(T x) {
    const T e = M::exp(M::min(x, T(20)));
    const T n = e * (e + 2);
    return x * (n * M::inverse(n + 2));
  }
};

struct Hardswish {
  static constexpr std::string_view name = "hardswish";
  template <class M, class T>
  KOKKOS_FORCEINLINE_FUNCTION static T of(T x) {
    return x * (clamped<M, T>(x + 3, 0, 6) * T(1.0 / 6));
  }
};

struct Tanh {
  static constexpr std::string_view name = "tanh";
  template <class M, class T>
  KOKKOS_FORCEINLINE_FUNCTION static T of(T x) {
    return M::tanh(x);
  }
};

template <class... Function>
struct FunctionList {
  static constexpr std::array<std::string_view, sizeof...(Function)> names{Function::name...};

  /// Calls `body` with function number `index`.
  template <class Body>
  KOKKOS_FORCEINLINE_FUNCTION static void with(int index, const Body& body) {
    int position = 0;
    ((position++ == index ? body(Function{}) : void()), ...);
  }
};

using Functions = FunctionList<Gelu, Silu, Mish, Hardswish, Sigmoid, Tanh>;

}  // namespace voxfuse::detail
