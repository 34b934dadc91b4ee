// A weight's gradient in plain Kokkos. A team sums a tile of it over a part of the voxels, of which
// it stages a few at a time:
//
//   totals[output channel][input channel and tap] += outputs[output channel][voxel]
//                                                    * inputs[input channel and tap][voxel]
#pragma once

#include "kernel/loader.hpp"
#include "kernel/resample_kernel.hpp"

namespace voxfuse::detail {

struct CorrelationTiling {
  static constexpr int team_rows = 32;
  static constexpr int team_columns = 64;

  int rows;     ///< output channels of a group
  int columns;  ///< its input channels times the taps
  int in_channels;
  Divider column_blocks;
  Divider row_blocks;
  Divider groups;
  Divider taps;
  RowMajor kernel;
  Index3 stride;
  Index3 padding;
  Index3 dilation;
  Divider planes;  ///< of the outputs, as are the next two
  Divider lines;
  Divider line_voxels;
  std::int64_t voxels;  ///< of all samples
  std::int64_t part_voxels;
};

template <class M, class T>
struct CorrelationKernel {
  static constexpr int rows = CorrelationTiling::team_rows;
  static constexpr int columns = CorrelationTiling::team_columns;
  static constexpr int depth = 128 / sizeof(T);         ///< voxels in a stage
  static constexpr int pitch = depth + 16 / sizeof(T);  ///< which avoids conflicts of banks
  /// An item has 4 x 4 sums, so far apart that neighbouring items read neighbouring rows.
  static constexpr int side = 4;
  static constexpr int items_down = rows / side;
  static constexpr int items_across = columns / side;

  struct Position {
    int first;  ///< a sample or a channel, or -1 if there is none
    Index3 at;
  };
  struct Scratch {
    alignas(16) T outputs[rows][pitch];
    alignas(16) T inputs[columns][pitch];
    double totals[rows][columns];  ///< so that a part may have any length
    Position voxels[depth];
    Position taps[columns];
  };
  struct Share {
    int first_column;
    int first_row;
    int group;
    int part;
  };

  CorrelationTiling tiling;
  TensorRef outputs;
  Loader inputs;
  T* sums;

  template <class Team>
  KOKKOS_FORCEINLINE_FUNCTION void operator()(const Team& team) const {
    Scratch& scratch = *team_scratch<Scratch>(team, sizeof(Scratch));
    const Share share = share_of(team.league_rank());
    for_each_item<M>(team, columns,
                     [&](int i) { scratch.taps[i] = tap_of(share, share.first_column + i); });
    for_each_item<M>(team, rows * columns,
                     [&](int i) { scratch.totals[i / columns][i % columns] = 0; });
    const std::int64_t begin = share.part * tiling.part_voxels;
    const std::int64_t end = lesser(begin + tiling.part_voxels, tiling.voxels);
    VOXFUSE_KEEP_LOOP
    for (std::int64_t first = begin; first < end; first += depth) {
      for_each_item<M>(team, depth, [&](int i) {
        scratch.voxels[i] = first + i < end ? voxel_of(first + i) : Position{-1, {}};
      });
      M::barrier(team);
      stage(team, scratch, share);
      M::barrier(team);
      for_each_item<M>(team, items_down * items_across, [&](int item) { multiply(scratch, item); });
    }
    M::barrier(team);
    store(team, scratch, share);
  }

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION Share share_of(int team) const {
    const int column = tiling.column_blocks.peel(team) * columns;
    const int row = tiling.row_blocks.peel(team) * rows;
    const int group = tiling.groups.peel(team);
    return {column, row, group, team};
  }

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION Position tap_of(const Share& share, int column) const {
    if (column >= tiling.columns) return {-1, {}};
    const Index3 tap = tiling.kernel.cell(tiling.taps.peel(column));
    return {
        share.group * tiling.in_channels + column,
        {tap.d * tiling.dilation.d - tiling.padding.d, tap.h * tiling.dilation.h - tiling.padding.h,
         tap.w * tiling.dilation.w - tiling.padding.w}};
  }

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION Position voxel_of(std::int64_t number) const {
    const int w = peel_long(tiling.line_voxels, number);
    const int h = peel_long(tiling.lines, number);
    const int d = peel_long(tiling.planes, number);
    return {static_cast<int>(number), {d, h, w}};
  }

  template <class Team>
  KOKKOS_FORCEINLINE_FUNCTION void stage(const Team& team, Scratch& scratch,
                                         const Share& share) const {
    with_storage<T>(outputs.storage, [&](auto tag) {
      for_each_item<M>(team, rows * depth, [&](int i) {
        const Position voxel = scratch.voxels[i % depth];
        const int row = share.first_row + i / depth;
        T value = 0;
        if (voxel.first >= 0 && row < tiling.rows) {
          value = widen<M>(*outputs.at<const Stored<decltype(tag)>>(
              voxel.first, share.group * tiling.rows + row, voxel.at));
        }
        scratch.outputs[i / depth][i % depth] = value;
      });
    });
    with_storage<T>(inputs.tensor.storage, [&](auto tag) {
      for_each_item<M>(team, columns * depth, [&](int i) {
        const Position voxel = scratch.voxels[i % depth];
        const Position tap = scratch.taps[i / depth];
        const std::int64_t offset = inputs.offset({voxel.at.d * tiling.stride.d + tap.at.d,
                                                   voxel.at.h * tiling.stride.h + tap.at.h,
                                                   voxel.at.w * tiling.stride.w + tap.at.w});
        T value = 0;
        if (voxel.first >= 0 && tap.first >= 0 && offset >= 0) {
          value = widen<M>(
              inputs.tensor.at<const Stored<decltype(tag)>>(voxel.first, tap.first)[offset]);
        }
        scratch.inputs[i / depth][i % depth] = value;
      });
    });
  }

  KOKKOS_FORCEINLINE_FUNCTION static void multiply(Scratch& scratch, int item) {
    const int row = item / items_across;
    const int column = item % items_across;
    T own[side * side] = {};
    VOXFUSE_KEEP_LOOP
    for (int voxel = 0; voxel < depth; voxel += 4) {
      T left[side][4];
      T right[side][4];
      VOXFUSE_UNROLL
      for (int i = 0; i < side; ++i) {
        read_quads(left[i], &scratch.outputs[row + i * items_down][voxel]);
        read_quads(right[i], &scratch.inputs[column + i * items_across][voxel]);
      }
      VOXFUSE_UNROLL
      for (int i = 0; i < 4 * side * side; ++i)
        own[i / 4] += left[i / 4 / side][i % 4] * right[i / 4 % side][i % 4];
    }
    VOXFUSE_UNROLL
    for (int i = 0; i < side * side; ++i)
      scratch.totals[row + i / side * items_down][column + i % side * items_across] += own[i];
  }

  template <class Team>
  KOKKOS_FORCEINLINE_FUNCTION void store(const Team& team, const Scratch& scratch,
                                         const Share& share) const {
    const std::int64_t matrix = stride_times(share.part, tiling.groups.divisor()) + share.group;
    for_each_item<M>(team, rows * columns, [&](int i) {
      const int row = share.first_row + i / columns;
      const int column = share.first_column + i % columns;
      if (row < tiling.rows && column < tiling.columns) {
        sums[(matrix * tiling.rows + row) * tiling.columns + column] =
            static_cast<T>(scratch.totals[i / columns][i % columns]);
      }
    });
  }
};

}  // namespace voxfuse::detail
