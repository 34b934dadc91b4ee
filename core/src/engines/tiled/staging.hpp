// Brings one stage into team scratch:
//
//   tile     [channel][plane][row][column]       the box's inputs with their halo
//   weights  [term][point][quad][tap][4]
//   rows, columns                                where each lies in the input, in bytes
//   terms                                        where each begins in the tile
#pragma once

#include <cstdint>

#include "engines/tiled/tiling.hpp"
#include "kernel/loader.hpp"
#include "kernel/storage.hpp"
#include "kernel/team.hpp"

namespace voxfuse::detail::tiled {

/// Loads up to `Count` items before it stores the first.
template <int Step, int Count, class Load, class Store>
KOKKOS_FORCEINLINE_FUNCTION void move_together(int item, int end, const Load& load,
                                               const Store& store) {
  const auto loaded = load(item);
  if constexpr (Count > 1) {
    if (item + Step < end) move_together<Step, Count - 1>(item + Step, end, load, store);
  }
  store(item, loaded);
}

/// Shares `count` items among the team, with `InFlight` of each thread's under way at once.
template <class M, int InFlight, class Team, class Load, class Store>
KOKKOS_FORCEINLINE_FUNCTION void move_items(const Team& team, int count, const Load& load,
                                            const Store& store) {
  constexpr int together = M::on_host ? 1 : InFlight;
  VOXFUSE_KEEP_LOOP
  for (int item = team.team_rank(); item < count; item += together * M::team_size) {
    move_together<M::team_size, together>(item, count, load, store);
  }
}

struct alignas(16) BundleOffsets {
  std::int64_t of_row[bundle_rows];
};

template <class M>
struct Stager {
  const Tiling& tiling;
  const Loader& input;
  float* scratch;

  template <class T>
  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION T* at(int place) const {
    return reinterpret_cast<T*>(scratch + place);
  }

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION int bundles(int channels) const {
    return divide_up(channels * tiling.channel_rows, bundle_rows);
  }

  /// `first` is the position of the tile's corner. Filters overlap: each begins `strip_rows` after
  /// the one before.
  template <class Team>
  KOKKOS_FORCEINLINE_FUNCTION void locate_rows(const Team& team, Index3 first, int channels) const {
    const TensorRef& tensor = input.tensor;
    const int overlap = tiling.points > 1 ? bundle_rows - tiling.strip_rows : 0;
    for_each_item<M>(team, bundles(channels) * bundle_rows, [&](int item) {
      const auto [channel, plane, row] = tiling.tile_rows.cell(item);
      const int d = input.source_plane(first.d + plane);
      const int h = source_of(lesser(first.h + row - row / bundle_rows * overlap, tiling.last_row),
                              input.extents.h, input.mode);
      at<BundleOffsets>(tiling.places.rows)[item / bundle_rows].of_row[item % bundle_rows] =
          (d | h) < 0 || channel >= channels
              ? in_zero_padding
              : (stride_times(channel, tensor.c) + tensor.offset({d, h, 0})) *
                    stored_bytes<float>(tensor);
    });
  }

  template <class Team>
  KOKKOS_FORCEINLINE_FUNCTION void locate_columns(const Team& team, int first) const {
    for_each_item<M>(team, tiling.tile_columns.divisor(), [&](int column) {
      const int w = source_of(first + column, input.extents.w, input.mode);
      at<std::int64_t>(tiling.places.columns)[column] =
          w < 0 ? in_zero_padding
                : stride_times(w, input.tensor.w) * stored_bytes<float>(input.tensor);
    });
  }

  template <class Team>
  KOKKOS_FORCEINLINE_FUNCTION void copy_weights(const Team& team, const float* weights,
                                                int count) const {
    float* const target = scratch + tiling.places.weights;
    move_items<M, 8>(
        team, count / 4, [&](int quad) { return quad_at(weights + 4 * quad); },
        [&](int quad, const Quad<float>& values) { quad_at(target + 4 * quad) = values; });
  }

  /// A thread takes one column of a bundle of rows at a time.
  template <class Team>
  KOKKOS_FORCEINLINE_FUNCTION void load_tile(const Team& team, int sample, int first_channel,
                                             int channels, bool transforms) const {
    with_storage<float>(input.tensor.storage, [&](auto tag) {
      using Element = Stored<decltype(tag)>;
      const auto* const origin = input.tensor.at<const Element>(sample, first_channel);
      move_items<M, 4>(
          team, bundles(channels) * tiling.tile_columns.divisor(),
          [&](int item) { return load_column(origin, item); },
          [&](int /*item*/, const Loaded<Element>& loaded) { store_column(loaded, transforms); });
    });
  }

 private:
  template <class Element>
  struct Loaded {
    Element values[bundle_rows];
    int target;  ///< in the tile
  };

  template <class Element>
  KOKKOS_FORCEINLINE_FUNCTION Loaded<Element> load_column(const Element* origin, int item) const {
    const auto [bundle, column] = tiling.tile_columns(item);
    Loaded<Element> loaded{.values = {}, .target = bundle * tiling.bundle_pitch + column};
    const BundleOffsets rows = at<BundleOffsets>(tiling.places.rows)[bundle];
    const std::int64_t in_row = at<std::int64_t>(tiling.places.columns)[column];
    if (in_row < 0) return loaded;
    const char* const first = reinterpret_cast<const char*>(origin) + in_row;
    VOXFUSE_UNROLL
    for (int row = 0; row < bundle_rows; ++row) {
      if (rows.of_row[row] < 0) continue;
      loaded.values[row] = *reinterpret_cast<const Element*>(first + rows.of_row[row]);
    }
    return loaded;
  }

  template <class Element>
  KOKKOS_FORCEINLINE_FUNCTION void store_column(const Loaded<Element>& loaded,
                                                bool transforms) const {
    float values[bundle_rows];
    VOXFUSE_UNROLL
    for (int row = 0; row < bundle_rows; ++row) values[row] = widen<M>(loaded.values[row]);
    if (transforms) to_points(values);
    VOXFUSE_UNROLL
    for (int row = 0; row < bundle_rows; ++row) {
      scratch[loaded.target + row * tiling.row_pitch] = values[row];
    }
  }
};

}  // namespace voxfuse::detail::tiled
