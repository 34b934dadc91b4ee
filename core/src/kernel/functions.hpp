// The elementwise functions that take no parameter. To add an activation, write its struct and
// list it in `Functions` or `RareFunctions`. `M` is the Machine, and on a CPU `T` may be a vector.
#pragma once

#include <array>
#include <string_view>
#include <type_traits>

#include "kernel/compat.hpp"

namespace voxfuse::detail {

template <class M, class T>
KOKKOS_FORCEINLINE_FUNCTION T clamped(T x, T low, T high) {
  return M::min(M::max(x, low), high);
}

/// The share of a normal distribution beyond `x` >= 0, within 1e-7, in half the instructions of
/// `erf`. Its logarithm is fitted by a polynomial that falls for ever.
template <class M>
KOKKOS_FORCEINLINE_FUNCTION float normal_tail(float x) {
  float logarithm = -1.14837339e-06F;
  logarithm = logarithm * x + 1.86707781e-05F;
  logarithm = logarithm * x - 9.34567516e-05F;
  logarithm = logarithm * x - 1.68220809e-04F;
  logarithm = logarithm * x + 4.97566106e-03F;
  logarithm = logarithm * x - 3.64319176e-02F;
  logarithm = logarithm * x - 3.18287707e-01F;
  logarithm = logarithm * x - 7.97886211e-01F;
  return M::exp(logarithm * x - 0.693147181F);
}

struct Gelu {
  static constexpr std::string_view name = "gelu";
  template <class M, class T>
  KOKKOS_FORCEINLINE_FUNCTION static T of(T x) {
    if constexpr (std::is_same_v<T, float>) {
      const float tail = normal_tail<M>(math::fabs(x));
      return x * (x > 0 ? 1 - tail : tail);
    } else {
      return T(0.5) * x * (1 + M::erf(x * T(0.70710678118654752440)));
    }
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

struct Elu {
  static constexpr std::string_view name = "elu";
  template <class M, class T>
  KOKKOS_FORCEINLINE_FUNCTION static T of(T x) {
    // Near zero, exp(x) - 1 would cancel.
    if constexpr (std::is_same_v<T, float>) {
      const float series =
          1 + x * (0.5F + x * (1.F / 6 + x * (1.F / 24 + x * (1.F / 120 + x * (1.F / 720)))));
      return x > -0.25F ? x * (x > 0 ? 1 : series) : M::exp(x) - 1;
    } else {
      const T half = M::tanh(M::min(x, T(0)) * T(0.5));
      return M::max(x, T(0)) + (half + half) / (1 - half);
    }
  }
};

struct Abs {
  static constexpr std::string_view name = "abs";
  template <class M, class T>
  KOKKOS_FORCEINLINE_FUNCTION static T of(T x) {
    return M::max(x, -x) + 0;  // which makes -0 positive
  }
};

struct Erf {
  static constexpr std::string_view name = "erf";
  template <class M, class T>
  KOKKOS_FORCEINLINE_FUNCTION static T of(T x) {
    return M::erf(x);
  }
};

struct Exp {
  static constexpr std::string_view name = "exp";
  template <class M, class T>
  KOKKOS_FORCEINLINE_FUNCTION static T of(T x) {
    if constexpr (std::is_floating_point_v<T>) {
      return math::exp(x);  // a GPU's quick one loses bits as x grows
    } else {
      return M::exp(x);
    }
  }
};

struct Log {
  static constexpr std::string_view name = "log";
  template <class M, class T>
  KOKKOS_FORCEINLINE_FUNCTION static T of(T x) {
    if constexpr (std::is_floating_point_v<T>) {
      return math::log(x);
    } else {
      return M::log(x);
    }
  }
};

struct Reciprocal {
  static constexpr std::string_view name = "reciprocal";
  template <class M, class T>
  KOKKOS_FORCEINLINE_FUNCTION static T of(T x) {
    return 1 / x;
  }
};

struct Softplus {
  static constexpr std::string_view name = "softplus";
  /// max(x, 0) + log(1 + e) with e = exp(-|x|). The last term makes up for rounding 1 + e.
  template <class M, class T>
  KOKKOS_FORCEINLINE_FUNCTION static T of(T x) {
    const T e = Exp::of<M>(M::min(x, -x));
    const T sum = 1 + e;
    return M::max(x, T(0)) + (Log::of<M>(sum) + (e - (sum - 1)) * M::inverse(sum));
  }
};

struct Softsign {
  static constexpr std::string_view name = "softsign";
  template <class M, class T>
  KOKKOS_FORCEINLINE_FUNCTION static T of(T x) {
    return x / (1 + Abs::of<M>(x));
  }
};

struct Sqrt {
  static constexpr std::string_view name = "sqrt";
  template <class M, class T>
  KOKKOS_FORCEINLINE_FUNCTION static T of(T x) {
    if constexpr (std::is_floating_point_v<T>) {
      return math::sqrt(x);
    } else {
      return M::sqrt(x);
    }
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

/// Every engine's kernel has a copy of these for each of its accumulators.
using Functions = FunctionList<Gelu, Silu, Mish, Hardswish, Sigmoid, Tanh, Elu>;
/// These are only in the CPU engines and in passes without a convolution.
using RareFunctions = FunctionList<Abs, Erf, Exp, Log, Reciprocal, Softplus, Softsign, Sqrt>;

}  // namespace voxfuse::detail
