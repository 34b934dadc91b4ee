// Applies the rule of winograd/rule.hpp to a box, before its products. The team sums the input over
// its channels into the first two channels of the tile, and then tests each column of each filter.
#pragma once

#include <cstdint>

#include "engines/tiled/main_loop.hpp"
#include "engines/winograd/rule.hpp"

namespace voxfuse::detail::tiled {

template <class M>
struct Admission {
  using Mass = winograd::Mass<float>;

  const Arguments& arguments;
  const Job& job;
  float* scratch;

  /// Call with the whole team. A barrier comes before it writes the scratch.
  template <class Team>
  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION bool admits(const Team& team) const {
    const Tiling& tiling = arguments.tiling;
    const Stager<M> stager{tiling, arguments.input, scratch};
    const TapGroupEntry tap_group = arguments.tables.tap_groups[0];
    const Index3 corner = arguments.corner_of(job, tap_group);
    int* const refusals = stager.template at<int>(tiling.places.terms);
    M::barrier(team);
    stager.locate_columns(team, corner.w);
    stager.locate_rows(team, corner, 1);
    if (team.team_rank() == 0) *refusals = 0;
    M::barrier(team);
    with_storage<float>(arguments.input.tensor.storage, [&](auto tag) {
      for_each_item<M>(team, stager.bundles(1) * tiling.tile_columns.divisor(),
                       [&](int item) { weigh<Stored<decltype(tag)>>(stager, item); });
    });
    M::barrier(team);
    for_each_item<M>(team, tiling.strip_count * strip_voxels, [&](int item) {
      if (!admits_column(tap_group, tiling.strips.cell(item / strip_voxels), item % strip_voxels)) {
        Kokkos::atomic_add(refusals, 1);
      }
    });
    M::barrier(team);
    return *refusals == 0;
  }

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION int to_squares() const {
    return arguments.tiling.row_start(arguments.tiling.channel_rows);
  }

  /// One column of a bundle of rows, in all channels.
  template <class Element>
  KOKKOS_FORCEINLINE_FUNCTION void weigh(const Stager<M>& stager, int item) const {
    constexpr int in_flight = M::on_host ? 1 : 4;
    const Tiling& tiling = arguments.tiling;
    const TensorRef& tensor = arguments.input.tensor;
    const auto [bundle, column] = tiling.tile_columns(item);
    const BundleOffsets rows = stager.template at<BundleOffsets>(tiling.places.rows)[bundle];
    const std::int64_t in_row = stager.template at<std::int64_t>(tiling.places.columns)[column];
    const int first_channel = job.group * tiling.in_channels;
    const float* const scales = arguments.tables.channel_scales() + first_channel;
    // Zero padding reads some other value, so that no load needs a condition.
    const char* const first =
        reinterpret_cast<const char*>(tensor.at<const Element>(job.sample, first_channel)) +
        greater<std::int64_t>(in_row, 0);
    Mass sums[bundle_rows] = {};
    VOXFUSE_KEEP_LOOP
    for (int channel = 0; channel < tiling.in_channels; channel += in_flight) {
      Element loaded[in_flight][bundle_rows];
      float factors[in_flight];
      VOXFUSE_UNROLL
      for (int i = 0; i < in_flight; ++i) {
        const int source = lesser(channel + i, tiling.in_channels - 1);
        const char* const start = first + stride_times(source, tensor.c * sizeof(Element));
        factors[i] = channel + i == source ? scales[source] : 0;
        VOXFUSE_UNROLL
        for (int row = 0; row < bundle_rows; ++row) {
          loaded[i][row] =
              *reinterpret_cast<const Element*>(start + greater<std::int64_t>(rows.of_row[row], 0));
        }
      }
      VOXFUSE_UNROLL
      for (int i = 0; i < in_flight; ++i) {
        VOXFUSE_UNROLL
        for (int row = 0; row < bundle_rows; ++row) {
          const float x = factors[i] * widen<M>(loaded[i][row]);
          sums[row] += {math::fabs(x), x * x};
        }
      }
    }
    VOXFUSE_UNROLL
    for (int row = 0; row < bundle_rows; ++row) {
      float* const target =
          scratch + (bundle * tiling.bundle_pitch + row * tiling.row_pitch + column);
      const bool is_padding = (rows.of_row[row] | in_row) < 0;
      target[0] = is_padding ? 0 : sums[row].magnitudes;
      target[to_squares()] = is_padding ? 0 : sums[row].squares;
    }
  }

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION bool admits_column(const TapGroupEntry& tap_group,
                                                               Index3 strip, int voxel) const {
    const Tiling& tiling = arguments.tiling;
    const Index3 extents = tiling.boxes.run(job.box, {}).extents;
    if (strip.d >= extents.d || strip.w * strip_voxels + voxel >= extents.w) return true;
    const Index3 pitch = tiling.strip_pitch;
    const float* const first =
        scratch + (strip.d * pitch.d + strip.h * pitch.h + strip.w * pitch.w + voxel);
    Mass rows[bundle_rows] = {};
    VOXFUSE_KEEP_LOOP
    for (int term = 0; term < tap_group.taps; ++term) {
      const float* const plane = first + arguments.tables.terms[tap_group.first_term + term];
      VOXFUSE_KEEP_LOOP
      for (int tap = 0; tap < tiling.taps; ++tap) {
        VOXFUSE_UNROLL
        for (int row = 0; row < bundle_rows; ++row) {
          const float* const source = plane + (row * tiling.row_pitch + tap);
          rows[row] += {source[0], source[to_squares()]};
        }
      }
    }
    const winograd::Rule& rule = *arguments.tables.rule;
    float squared_error = 0;
    VOXFUSE_UNROLL
    for (int row = 0; row < bundle_rows; ++row)
      squared_error += rule.row_shares[row] * rows[row].squares;
    winograd::TileTest<M, float> test(rule, math::sqrt(squared_error));
    const int outputs = lesser(extents.h - strip.h * tiling.strip_rows, tiling.strip_rows);
    VOXFUSE_UNROLL
    for (int output = 0; output < most_filter_outputs; ++output) {
      Mass window{};
      VOXFUSE_UNROLL
      for (int row = output; row < bundle_rows; ++row) {
        if (row - output <= filter_points - tiling.strip_rows) window += rows[row];
      }
      if (output < outputs) test.include(window);
    }
    return test.margin() >= 0;
  }
};

}  // namespace voxfuse::detail::tiled
