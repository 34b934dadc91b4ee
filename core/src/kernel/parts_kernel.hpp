// Adds the parts of a weight's gradient, in their order and in double. An item is one weight, or on
// the host a run of them.
#pragma once

#include "kernel/storage.hpp"
#include "kernel/team.hpp"

namespace voxfuse::detail {

struct PartsArguments {
  struct Tiling {
    static constexpr int team_items = 128;
    static constexpr int run_on_host = 64;

    int weights;
    int items;
    int teams;
  };

  Tiling tiling;
  const void* sums;  ///< as [part][weight]
  int parts;
  RowMajor kernel;
  Divider taps;
  Divider in_channels;
  TensorRef target;
  bool is_row_major;
  bool as_partials;  ///< the target is then a dense list of `Partial`
};

template <class M, class T>
struct PartsKernel : PartsArguments {
  static constexpr int run = M::on_host ? Tiling::run_on_host : 1;

  template <class Team>
  KOKKOS_FORCEINLINE_FUNCTION void operator()(const Team& team) const {
    for_own_items<M>(team, tiling.items, Tiling::team_items, [&](std::int64_t item) {
      const int first = static_cast<int>(item) * run;
      const int count = run > 1 ? lesser(tiling.weights - first, run) : 1;
      double totals[run] = {};
      for (int part = 0; part < parts; ++part) {
        const T* const own =
            static_cast<const T*>(sums) + stride_times(part, tiling.weights) + first;
        for (int i = 0; i < count; ++i) totals[i] += own[i];
      }
      store(first, count, totals);
    });
  }

  KOKKOS_FORCEINLINE_FUNCTION void store(int first, int count, const double* totals) const {
    if (as_partials) {
      for (int i = 0; i < count; ++i)
        static_cast<Quad<T>*>(target.data)[first + i] = {{1, static_cast<T>(totals[i]), 0, 0}};
      return;
    }
    with_storage<T>(target.storage, [&](auto tag) {
      using Element = Stored<decltype(tag)>;
      for (int i = 0; i < count; ++i) {
        static_cast<Element*>(target.data)[is_row_major ? first + i : offset_of(first + i)] =
            narrow<M, Element>(totals[i]);
      }
    });
  }

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION std::int64_t offset_of(int weight) const {
    const Index3 tap = kernel.cell(taps.peel(weight));
    const int in_channel = in_channels.peel(weight);
    return stride_times(weight, target.n) + stride_times(in_channel, target.c) + target.offset(tap);
  }
};

}  // namespace voxfuse::detail
