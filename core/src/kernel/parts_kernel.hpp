// Adds the parts of a weight's gradient, in their order and in double. An item is one weight.
#pragma once

#include "kernel/storage.hpp"
#include "kernel/team.hpp"

namespace voxfuse::detail {

struct PartsArguments {
  struct Tiling {
    static constexpr int team_items = 128;

    int weights;
    int teams;
  };

  Tiling tiling;
  const void* sums;  ///< as [part][weight]
  int parts;
  RowMajor kernel;
  Divider taps;
  Divider in_channels;
  TensorRef target;
  bool as_partials;  ///< the target is then a dense list of `Partial`
};

template <class M, class T>
struct PartsKernel : PartsArguments {
  template <class Team>
  KOKKOS_FORCEINLINE_FUNCTION void operator()(const Team& team) const {
    for_own_items<M>(team, tiling.weights, Tiling::team_items, [&](std::int64_t weight) {
      double total = 0;
      for (int part = 0; part < parts; ++part)
        total += static_cast<const T*>(sums)[stride_times(part, tiling.weights) + weight];
      store(static_cast<int>(weight), static_cast<T>(total));
    });
  }

  KOKKOS_FORCEINLINE_FUNCTION void store(int weight, T total) const {
    if (as_partials) {
      static_cast<Quad<T>*>(target.data)[weight] = {{1, total, 0, 0}};
      return;
    }
    const Index3 tap = kernel.cell(taps.peel(weight));
    const int in_channel = in_channels.peel(weight);
    with_storage<T>(target.storage, [&](auto tag) {
      using Element = Stored<decltype(tag)>;
      *target.at<Element>(weight, in_channel, tap) = narrow<M, Element>(total);
    });
  }
};

}  // namespace voxfuse::detail
