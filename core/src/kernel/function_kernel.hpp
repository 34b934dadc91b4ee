// Passes in which each element comes from a few tensors that broadcast: a `Function` of them, or
// the element that an index names. A scatter takes a whole line of updates for each item, in order.
#pragma once

#include <cstdint>
#include <voxfuse/node_options.hpp>

#include "kernel/resample_kernel.hpp"

namespace voxfuse::detail {

struct BroadcastTiling {
  static constexpr int team_items = 128;
  static constexpr int max_axes = 8;
  static constexpr int tensors = 4;  ///< the operands, and last the target
  static constexpr int run_on_host = 256;
  static constexpr int packet_run = 8;

  struct Axis {
    Divider items{};
    std::int64_t strides[tensors]{};  ///< from one element to the next
  };

  Axis axes[max_axes]{};  ///< the fastest first, along which an item is a run of elements
  int rank = 1;
  int run_extent = 1;
  std::int64_t items = 0;
  int teams = 0;
  /// On a GPU, an item is otherwise one element. Each run is aligned and dense, or one value.
  bool in_packets = false;
};

struct Elements {
  void* data = nullptr;
  Storage storage = Storage::native;
};

struct FunctionArguments {
  enum class Work { function, take, scatter };

  BroadcastTiling tiling;
  Elements tensors[BroadcastTiling::tensors]{};
  int operands = 0;
  Work work = Work::function;
  Function function{};
  Scatter scatter{};
  /// The indices are the second operand. They count along this line of the first, or of the target.
  int line_length = 0;
  int updates = 0;  ///< in a line of the third operand
  std::int64_t line_strides[BroadcastTiling::tensors]{};
};

template <class T>
KOKKOS_FORCEINLINE_FUNCTION T nearest_even(T x) {
  const T below = math::floor(x);
  const T rest = x - below;
  const bool is_odd = math::floor(below / 2) * 2 != below;
  return rest > T(0.5) || (rest == T(0.5) && is_odd) ? below + 1 : below;
}

template <class T>
KOKKOS_FORCEINLINE_FUNCTION constexpr T not_a_number() {
  return static_cast<T>(__builtin_nanf(""));
}

/// Such a function is worth its code for each element of a packet.
constexpr bool takes_packets(Function function) {
  return function >= Function::floor && function != Function::pow && function != Function::fmod &&
         function != Function::remainder;
}

template <class M, class T, bool InPackets>
struct FunctionKernel : FunctionArguments {
  static constexpr int run =
      M::on_host ? BroadcastTiling::run_on_host : (InPackets ? BroadcastTiling::packet_run : 1);
  static constexpr int target = BroadcastTiling::tensors - 1;
  using Offsets = std::int64_t[BroadcastTiling::tensors];
  using Run = T[run];

  template <class Team>
  KOKKOS_FORCEINLINE_FUNCTION void operator()(const Team& team) const {
    for_own_items<M>(team, tiling.items, BroadcastTiling::team_items,
                     [&](std::int64_t item) { run_item(item); });
  }

  KOKKOS_FORCEINLINE_FUNCTION void run_item(std::int64_t item) const {
    Offsets at = {};
    int count = run;
    VOXFUSE_UNROLL
    for (int axis = 0; axis < BroadcastTiling::max_axes; ++axis) {
      if (axis >= tiling.rank) break;
      const int index = peel_long(tiling.axes[axis].items, item) * (axis == 0 ? run : 1);
      if (axis == 0 && M::on_host) count = lesser(tiling.run_extent - index, run);
      VOXFUSE_UNROLL
      for (int tensor = 0; tensor <= target; ++tensor)
        at[tensor] += stride_times(index, tiling.axes[axis].strides[tensor]);
    }
    if constexpr (!InPackets) {
      if (work == Work::scatter) return scatter_lines(at, count);
    }
    Run a = {};
    Run b = {};
    Run c = {};
    if (operands > 1) read<1>(at[1], count, b);
    if (operands > 2) read<2>(at[2], count, c);
    if (!InPackets && work == Work::take) {
      for (int i = 0; i < count; ++i) {
        const int position = position_of(b[i]);
        a[i] = position < 0 ? not_a_number<T>()
                            : element<0>(at[0] + i * step<0>() + position * line_strides[0]);
      }
    } else {
      read<0>(at[0], count, a);
      apply(a, b, c, count);
    }
    write(at[target], count, a);
  }

  KOKKOS_FORCEINLINE_FUNCTION void apply(Run& a, const Run& b, const Run& c, int count) const {
    const auto each = [&](const auto& formula) {
      for (int i = 0; i < count; ++i) a[i] = static_cast<T>(formula(a[i], b[i]));
    };
    const auto slowly = [&]([[maybe_unused]] const auto& formula) {
      if constexpr (!InPackets) each(formula);
    };
    switch (function) {
      // clang-format off
      case Function::sin: return slowly([](T x, T) { return math::sin(x); });
      case Function::cos: return slowly([](T x, T) { return math::cos(x); });
      case Function::tan: return slowly([](T x, T) { return math::tan(x); });
      case Function::atan: return slowly([](T x, T) { return math::atan(x); });
      case Function::floor: return each([](T x, T) { return math::floor(x); });
      case Function::ceil: return each([](T x, T) { return math::ceil(x); });
      case Function::trunc: return each([](T x, T) { return math::trunc(x); });
      case Function::round: return each([](T x, T) { return nearest_even(x); });
      case Function::sign: return each([](T x, T) { return int{x > 0} - int{x < 0}; });
      case Function::is_nan: return each([](T x, T) { return math::isnan(x); });
      case Function::greater: return each([](T x, T y) { return x > y; });
      case Function::greater_equal: return each([](T x, T y) { return x >= y; });
      case Function::equal: return each([](T x, T y) { return x == y; });
      case Function::not_equal: return each([](T x, T y) { return x != y; });
      case Function::maximum: return each([](T x, T y) { return M::max(x, y); });
      case Function::minimum: return each([](T x, T y) { return M::min(x, y); });
      case Function::pow: return slowly([](T x, T y) { return math::pow(x, y); });
      // clang-format on
      case Function::fmod:
      case Function::remainder:
        return slowly([&](T x, T y) {
          const T rest = math::fmod(x, y);
          const bool turns = function == Function::remainder && rest != 0 && (rest < 0) != (y < 0);
          return turns ? rest + y : rest;
        });
      // This is written so that a CPU needs no branch, which data would make it guess wrong.
      case Function::where:
        for (int i = 0; i < count; ++i) {
          const T yes = b[i];
          const T no = c[i];
          a[i] = a[i] != 0 ? yes : no;
        }
    }
  }

  KOKKOS_FORCEINLINE_FUNCTION void scatter_lines(const Offsets& at, int count) const {
    VOXFUSE_KEEP_LOOP
    for (int update = 0; update < updates; ++update) {
      for (int i = 0; i < count; ++i) {
        const int position =
            position_of(element<1>(at[1] + i * step<1>() + update * line_strides[1]));
        if (position < 0) continue;
        const std::int64_t place =
            at[target] + i * step<target>() + position * line_strides[target];
        const T x = element<2>(at[2] + i * step<2>() + update * line_strides[2]);
        const T result = scatter == Scatter::replace ? x : joined(element<target>(place), x);
        write(place, 1, &result);
      }
    }
  }

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION T joined(T old, T x) const {
    if (scatter == Scatter::add) return old + x;
    if (scatter == Scatter::multiply) return old * x;
    return scatter == Scatter::max ? M::max(old, x) : M::min(old, x);
  }

  /// -1 if there is no such element.
  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION int position_of(T index) const {
    constexpr T beyond = 1U << 30U;
    if (!(math::fabs(index) < beyond)) return -1;
    const int whole = static_cast<int>(index);
    const int position = whole < 0 ? whole + line_length : whole;
    return position >= 0 && position < line_length ? position : -1;
  }

  template <int Tensor>
  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION std::int64_t step() const {
    return tiling.axes[0].strides[Tensor];
  }

  template <int Tensor>
  KOKKOS_FORCEINLINE_FUNCTION void read(std::int64_t first, int count, T* values) const {
    with_storage<T>(tensors[Tensor].storage, [&](auto tag) {
      const auto* const start =
          static_cast<const Stored<decltype(tag)>*>(tensors[Tensor].data) + first;
      if (run > 1 && step<Tensor>() == 0) {
        const T shared = widen<M>(*start);
        for (int i = 0; i < count; ++i) values[i] = shared;
        return;
      }
      if constexpr (InPackets) {
        using Part = Packet<Stored<decltype(tag)>>;
        for (int i = 0; i < count; i += Part::count)
          M::template load<Part>(start + i).template unpack<M>(values + i);
      } else {
        for (int i = 0; i < count; ++i) values[i] = widen<M>(start[i * step<Tensor>()]);
      }
    });
  }

  template <int Tensor>
  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION T element(std::int64_t offset) const {
    T value;
    read<Tensor>(offset, 1, &value);
    return value;
  }

  KOKKOS_FORCEINLINE_FUNCTION void write(std::int64_t first, int count, const T* values) const {
    with_storage<T>(tensors[target].storage, [&](auto tag) {
      using Element = Stored<decltype(tag)>;
      Element* const start = static_cast<Element*>(tensors[target].data) + first;
      if constexpr (InPackets) {
        for (int i = 0; i < count; i += Packet<Element>::count)
          M::store(start + i, Packet<Element>::template pack<M>(values + i));
      } else {
        for (int i = 0; i < count; ++i) start[i * step<target>()] = narrow<M, Element>(values[i]);
      }
    });
  }
};

}  // namespace voxfuse::detail
