// The pointwise functions that take no parameter. To add an activation, write its struct and
// list it in `Functions`.
#pragma once

#include <array>
#include <string_view>

#include "kernel/compat.hpp"

namespace voxfuse::detail {

/// Unlike fmin and fmax, this keeps NaN.
template <class T>
KOKKOS_FORCEINLINE_FUNCTION T clamped(T x, T low, T high) {
  const T raised = x < low ? low : x;
  return raised > high ? high : raised;
}

template <class T>
KOKKOS_FORCEINLINE_FUNCTION T leaky(T x, T slope) {
  return x > 0 ? x : x * slope;
}

struct Gelu {
  static constexpr std::string_view name = "gelu";
  template <class T>
  KOKKOS_FUNCTION static T of(T x) {
    return T(0.5) * x * (1 + math::erf(x * T(0.70710678118654752440)));
  }
};

struct Silu {
  static constexpr std::string_view name = "silu";
  template <class T>
  KOKKOS_FUNCTION static T of(T x) {
    return x / (1 + math::exp(-x));
  }
};

struct Mish {
  static constexpr std::string_view name = "mish";
  template <class T>
  KOKKOS_FUNCTION static T of(T x) {
    return x * math::tanh(math::log1p(math::exp(x)));
  }
};

struct Hardswish {
  static constexpr std::string_view name = "hardswish";
  template <class T>
  KOKKOS_FUNCTION static T of(T x) {
    return x * (clamped<T>(x + 3, 0, 6) / 6);
  }
};

struct Sigmoid {
  static constexpr std::string_view name = "sigmoid";
  template <class T>
  KOKKOS_FUNCTION static T of(T x) {
    return 1 / (1 + math::exp(-x));
  }
};

struct Tanh {
  static constexpr std::string_view name = "tanh";
  template <class T>
  KOKKOS_FUNCTION static T of(T x) {
    return math::tanh(x);
  }
};

struct Exp {
  static constexpr std::string_view name = "exp";
  template <class T>
  KOKKOS_FUNCTION static T of(T x) {
    return math::exp(x);
  }
};

struct Log {
  static constexpr std::string_view name = "log";
  template <class T>
  KOKKOS_FUNCTION static T of(T x) {
    return math::log(x);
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

using Functions = FunctionList<Exp, Log, Gelu, Silu, Mish, Hardswish, Sigmoid, Tanh>;

/// The first entries of `Functions` are parts of softmax and logsumexp, not steps of their own.
inline constexpr int internal_functions = 2;

}  // namespace voxfuse::detail
