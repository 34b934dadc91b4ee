// Turns a chunk's bands into points. A thread takes one column of a band, for a few channels.
#pragma once

#include <cstdint>

#include "kernel/loader.hpp"
#include "kernel/slice.hpp"
#include "kernel/storage.hpp"
#include "kernel/team.hpp"
#include "unfused/chunks.hpp"

namespace voxfuse::detail::unfused {

template <class M>
struct SpreadKernel {
  static constexpr int team_channels = 8;  ///< a whole sector, if channels are neighbours
  static constexpr int in_flight = 4;

  Loader input;
  TensorRef points;
  int channels;
  int band_rows;
  int first_row;  ///< of a sample's first band
  int last_row;   ///< see `tiled::Tiling`
  Divider sample_bands;
  Divider width;
  Divider band_teams;
  Divider bands{};  ///< in this chunk
  int first_band = 0;

  template <class Team>
  KOKKOS_FORCEINLINE_FUNCTION void operator()(const Team& team) const {
    // Neighbouring bands overlap, so their teams are close.
    int block = team.league_rank();
    const int first_column = band_teams.peel(block) * gpu_team_size;
    const int band = bands.peel(block);
    const Division of_input = sample_bands(first_band + band);
    std::int64_t rows[tiled::filter_points];
    VOXFUSE_UNROLL
    for (int row = 0; row < tiled::filter_points; ++row) {
      const int h = source_of(lesser(of_input.remainder * band_rows + first_row + row, last_row),
                              input.extents.h, input.mode);
      rows[row] = h < 0 ? in_zero_padding : stride_times(h, input.tensor.h);
    }
    const int end = lesser((block + 1) * team_channels, channels);
    for_each_item<M>(team, gpu_team_size, [&](int item) {
      const auto [d, w] = width(first_column + item);
      if (d >= input.extents.d) return;
      VOXFUSE_KEEP_LOOP
      for (int channel = block * team_channels; channel < end; channel += in_flight) {
        spread(of_input.quotient, channel, end - channel, {d, 0, w}, rows,
               points.at<float>(0, channel, {d, band, w}));
      }
    });
  }

  KOKKOS_FORCEINLINE_FUNCTION void spread(int sample, int channel, int channels_left, Index3 column,
                                          const std::int64_t (&rows)[tiled::filter_points],
                                          float* target) const {
    float values[in_flight][tiled::filter_points];
    with_storage<float>(input.tensor.storage, [&](auto tag) {
      using Element = Stored<decltype(tag)>;
      const auto* const first = input.tensor.at<const Element>(sample, channel, column);
      VOXFUSE_UNROLL
      for (int row = 0; row < tiled::filter_points; ++row) {
        Element loaded[in_flight] = {};
        if (rows[row] >= 0) {
          visit_channels<M, in_flight>(first + rows[row], input.tensor.c, channels_left,
                                       [&](int i, Element x) { loaded[i] = x; });
        }
        VOXFUSE_UNROLL
        for (int i = 0; i < in_flight; ++i) values[i][row] = widen<M>(loaded[i]);
      }
    });
    VOXFUSE_UNROLL
    for (int i = 0; i < in_flight; ++i) {
      if (i >= channels_left) break;
      if (input.prologue.table) {
        const Affine<float> by = *input.prologue.at(sample, channel + i);
        VOXFUSE_UNROLL
        for (int row = 0; row < tiled::filter_points; ++row) {
          if (rows[row] >= 0) values[i][row] = after_prologue(values[i][row], by);
        }
      }
      tiled::to_points(values[i]);
      VOXFUSE_UNROLL
      for (int point = 0; point < tiled::filter_points; ++point) {
        // The workspace is small enough for an int.
        target[point * static_cast<int>(points.n) + i * static_cast<int>(points.c)] =
            values[i][point];
      }
    }
  }
};

}  // namespace voxfuse::detail::unfused
