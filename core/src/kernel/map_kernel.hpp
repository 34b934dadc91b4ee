// A pass with no convolution: a team finishes slices that it reads from a tensor.
#pragma once

#include "kernel/boxes.hpp"
#include "kernel/finish.hpp"

namespace voxfuse::detail {

struct MapTiling {
  Boxes boxes{};
  int samples = 0;
  int channels = 0;
  int block_channels = 0;
  Divider channel_blocks{};
  int teams = 0;
  int scratch_bytes = 0;
};

struct MapArguments {
  MapTiling tiling;
  TensorRef source;
  int parts;  ///< neighbouring samples of the source that add up to one
  Program program;
};

/// Without the rare instructions it spills fewer registers.
template <class M, class T, bool WithRare>
struct MapKernel : MapArguments {
  template <class Team>
  KOKKOS_FORCEINLINE_FUNCTION void operator()(const Team& team) const {
    const Boxes& boxes = tiling.boxes;
    int sample = team.league_rank();
    Index3 box = boxes.peel(sample);
    const int channel_block = tiling.channel_blocks.peel(sample);
    const int first_channel = channel_block * tiling.block_channels;
    T* const values = team_scratch<T>(team, tiling.scratch_bytes);
    VOXFUSE_KEEP_LOOP
    for (const int end = boxes.stack_end(box); box.d < end; ++box.d) {
      const Slice<T> slice{
          .values = values,
          .pitch = slice_pitch(static_cast<int>(boxes.box.volume())),
          .sample = sample,
          .first_channel = first_channel,
          .channels = lesser(tiling.block_channels, tiling.channels - first_channel),
          .channel_block = channel_block,
          .voxel_block = boxes.voxel_block(box, 0),
          .run = boxes.run(box, {})};
      if (parts > 1) add_parts(team, slice);
      finish<M, WithRare>(team, program, slice, parts > 1 ? nullptr : &source);
    }
  }

  template <class Team>
  KOKKOS_FORCEINLINE_FUNCTION void add_parts(const Team& team, const Slice<T>& slice) const {
    constexpr int rows = Column<T>::rows;
    const int columns = slice.run.columns;
    M::barrier(team);
    for_each_item<M>(team, divide_up(slice.channels, rows) * columns, [&](int item) {
      const int first_row = item / columns * rows;
      const Index3 cell = slice.run.cell(item % columns);
      if (!slice.run.holds(cell)) return;
      Column<T> column{slice.sample * parts, slice.first_channel + first_row,
                       slice.channels - first_row, slice.run.voxel(cell)};
      typename Column<T>::Values sums = {};
      VOXFUSE_KEEP_LOOP
      for (const int end = column.sample + parts; column.sample < end; ++column.sample) {
        typename Column<T>::Values part = {};
        column.template load<M>(source, part);
        update_each(sums, [&](T sum, int row) { return sum + part[row][0]; });
      }
      VOXFUSE_UNROLL
      for (int row = 0; row < rows; ++row)
        *slice.at(first_row + row, item % columns) = sums[row][0];
    });
  }
};

}  // namespace voxfuse::detail
