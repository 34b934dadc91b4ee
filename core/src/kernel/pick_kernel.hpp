// Fills a tensor of up to eight axes, each element from one place of a source with any strides,
// negative ones too. It takes the value there, or the position of the largest in a line from there.
#pragma once

#include <cstdint>
#include <voxfuse/tensor.hpp>

#include "kernel/resample_kernel.hpp"

namespace voxfuse::detail {

struct PickAxis {
  Divider items{};
  std::int64_t source_stride = 0;  ///< from one item to the next
  std::int64_t target_stride = 0;
};

struct PickTiling {
  static constexpr int team_items = 128;
  static constexpr int max_axes = 8;

  PickAxis axes[max_axes]{};  ///< from the target's fastest to its slowest
  int rank = 0;
  /// An item is `run` elements along this axis, which has `run_extent` in all.
  int run_axis = 0;
  int run = 1;
  int run_extent = 1;
  std::int64_t run_source_stride = 0;
  std::int64_t run_target_stride = 0;
  std::int64_t items = 0;
  int teams = 0;
};

/// The line that argmax searches.
struct SearchedLine {
  int length = 0;  ///< or 0, for a copy
  std::int64_t stride = 0;
  bool prefers_last = false;
};

struct PickArguments {
  PickTiling tiling;
  const void* source;
  ElementType source_type;
  void* target;
  ElementType target_type;
  int integer_bytes;  ///< of the target's elements, if they are integers
  SearchedLine search;
};

/// As `with_storage`, but a kernel in double meets every type.
template <class T, class Body>
KOKKOS_FORCEINLINE_FUNCTION void with_element(ElementType type, const Body& body) {
  if constexpr (std::is_same_v<T, double>) {
    if (type == ElementType::float64) return body(std::type_identity<double>{});
  }
  if (type == ElementType::float32) return body(std::type_identity<float>{});
  if (type == ElementType::float16) return body(std::type_identity<Float16>{});
  body(std::type_identity<BFloat16>{});
}

template <class M, class T>
struct PickKernel : PickArguments {
  template <class Team>
  KOKKOS_FORCEINLINE_FUNCTION void operator()(const Team& team) const {
    const std::int64_t first = std::int64_t{team.league_rank()} * PickTiling::team_items;
    const auto count =
        static_cast<int>(lesser<std::int64_t>(tiling.items - first, PickTiling::team_items));
    for_each_item<M>(team, count, [&](int item) { pick_run(first + item); });
  }

  KOKKOS_FORCEINLINE_FUNCTION void pick_run(std::int64_t item) const {
    std::int64_t from = 0;
    std::int64_t to = 0;
    int length = 1;
    VOXFUSE_UNROLL
    for (int axis = 0; axis < PickTiling::max_axes; ++axis) {
      if (axis >= tiling.rank) break;
      const int index = peel_long(tiling.axes[axis].items, item);
      from += index * tiling.axes[axis].source_stride;
      to += index * tiling.axes[axis].target_stride;
      if (axis == tiling.run_axis) length = tiling.run_extent - index * tiling.run;
    }
    with_element<T>(source_type, [&](auto tag) {
      const auto* const start = static_cast<const Stored<decltype(tag)>*>(source) + from;
      if constexpr (M::on_host) {
        if (search.length == 0 && integer_bytes == 0)
          return copy_run(start, to, lesser(length, tiling.run));
      }
      VOXFUSE_KEEP_LOOP
      for (int i = 0; i < lesser(length, tiling.run); ++i) {
        const auto* const element = start + i * tiling.run_source_stride;
        write(to + i * tiling.run_target_stride,
              search.length == 0 ? widen<M>(*element) : static_cast<T>(largest_from(element)));
      }
    });
  }

  /// With no branch in its loops, which a CPU then runs on vectors.
  template <class From>
  KOKKOS_FORCEINLINE_FUNCTION void copy_run(const From* start, std::int64_t to, int count) const {
    with_element<T>(target_type, [&](auto tag) {
      using To = Stored<decltype(tag)>;
      To* const first = static_cast<To*>(target) + to;
      const auto copy = [&](std::int64_t from_step, std::int64_t to_step) {
        for (int i = 0; i < count; ++i)
          first[i * to_step] = narrow<M, To>(widen<M>(start[i * from_step]));
      };
      if (tiling.run_source_stride == 1 && tiling.run_target_stride == 1) return copy(1, 1);
      copy(tiling.run_source_stride, tiling.run_target_stride);
    });
  }

  template <class Element>
  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION int largest_from(const Element* line) const {
    const int last = search.length - 1;
    const std::int64_t step = search.prefers_last ? -search.stride : search.stride;
    if (search.prefers_last) line += last * search.stride;
    T best = widen<M>(*line);
    int position = 0;
    for (int i = 1; i <= last; ++i) {
      const T x = widen<M>(line[i * step]);
      // NOLINTNEXTLINE(misc-redundant-expression): the first NaN wins and stays
      const bool wins = !(x <= best) && best == best;
      best = wins ? x : best;
      position = wins ? i : position;
    }
    return search.prefers_last ? last - position : position;
  }

  KOKKOS_FORCEINLINE_FUNCTION void write(std::int64_t offset, T value) const {
    if (integer_bytes == sizeof(std::int32_t)) {
      static_cast<std::int32_t*>(target)[offset] = static_cast<std::int32_t>(value);
    } else if (integer_bytes == sizeof(std::int64_t)) {
      static_cast<std::int64_t*>(target)[offset] = static_cast<std::int32_t>(value);
    } else {
      with_element<T>(target_type, [&](auto tag) {
        using Element = Stored<decltype(tag)>;
        static_cast<Element*>(target)[offset] = narrow<M, Element>(value);
      });
    }
  }
};

}  // namespace voxfuse::detail
