// A pass with no convolution: a team copies a slice from a tensor and finishes it.
#pragma once

#include <algorithm>
#include <cstdint>

#include "kernel/finish.hpp"

namespace voxfuse::detail {

struct MapTiling {
  /// One thread's values: 16 loads in flight, and each operand serves four voxels.
  static constexpr int thread_channels = 4;
  static constexpr int thread_voxels = 4;

  int channels = 0;
  Index3 extents{};
  int block_channels = 0;
  int columns = 0;
  Divider channel_blocks{};
  Divider voxel_blocks{};
  Divider row_pitch{};
  Divider rows{};
  int teams = 0;
  int scratch_bytes = 0;

  MapTiling() = default;
  MapTiling(int samples, int channel_count, Index3 volume, int element_bytes)
      : channels(channel_count), extents(volume), row_pitch(volume.w), rows(volume.h) {
    constexpr int slice_bytes = 16 << 10;
    constexpr int max_channels = 32;
    const int blocks = divide_up(channels, max_channels);
    block_channels = round_up(divide_up(channels, blocks), thread_channels);
    columns = slice_bytes / element_bytes / block_channels / 32 * 32;
    channel_blocks = Divider(divide_up(channels, block_channels));
    voxel_blocks = Divider(league_size(divide_up(volume.volume(), columns)));
    teams = league_size(std::int64_t{samples} * channel_blocks.divisor() * voxel_blocks.divisor());
    scratch_bytes = block_channels * slice_pitch(columns) * element_bytes;
  }
};

struct MapArguments {
  MapTiling tiling;
  TensorRef source;
  Program program;
};

template <class T>
struct MapKernel : MapArguments {
  template <class Team>
  KOKKOS_FUNCTION void operator()(const Team& team) const {
    int sample = team.league_rank();
    const int voxel_block = tiling.voxel_blocks.peel(sample);
    const int channel_block = tiling.channel_blocks.peel(sample);
    const int first_channel = channel_block * tiling.block_channels;
    const Slice<T> slice{.values = team_scratch<T>(team, tiling.scratch_bytes),
                         .pitch = slice_pitch(tiling.columns),
                         .sample = sample,
                         .first_channel = first_channel,
                         .channels = lesser(tiling.block_channels, tiling.channels - first_channel),
                         .channel_block = channel_block,
                         .voxel_block = voxel_block,
                         .run = dense_run(tiling.extents, tiling.row_pitch, tiling.rows,
                                          voxel_block, tiling.columns)};
    const int spacing = tiling.columns / MapTiling::thread_voxels;
    for_each_item(team, spacing, [&](int column) { load(slice, column, spacing); });
    finish(team, program, slice);
  }

  /// Fills every `spacing`-th column from `first_column`, so that neighbours read neighbours.
  KOKKOS_FORCEINLINE_FUNCTION void load(const Slice<T>& slice, int first_column,
                                        int spacing) const {
    constexpr int rows = MapTiling::thread_channels;
    constexpr int voxels = MapTiling::thread_voxels;
    if (first_column >= slice.run.columns) return;
    std::int64_t offsets[voxels];
    VOXFUSE_UNROLL
    for (int i = 0; i < voxels; ++i) {
      const int column = lesser(first_column + i * spacing, slice.run.columns - 1);
      offsets[i] = source.offset(slice.run.cell(column));
    }
    for (int first_row = 0; first_row < slice.channels; first_row += rows) {
      int channels[rows];
      T values[rows][voxels];
      VOXFUSE_UNROLL
      for (int row = 0; row < rows; ++row) {
        channels[row] = slice.first_channel + lesser(first_row + row, slice.channels - 1);
        const T* channel = source.at<const T>(slice.sample, channels[row]);
        VOXFUSE_UNROLL
        for (int i = 0; i < voxels; ++i) values[row][i] = channel[offsets[i]];
      }
      run_in_registers(program, slice.sample, channels, values);
      VOXFUSE_UNROLL
      for (int row = 0; row < rows; ++row) {
        VOXFUSE_UNROLL
        for (int i = 0; i < voxels; ++i) {
          *slice.at(first_row + row, first_column + i * spacing) = values[row][i];
        }
      }
    }
  }
};

}  // namespace voxfuse::detail
