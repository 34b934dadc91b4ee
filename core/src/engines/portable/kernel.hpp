// One team computes a block of output channels for a stack of boxes, one phase of one box at a
// time, as a matrix product over (tap, input channel) pairs. Its scratch:
//
//   slice    [out channel][column]   the sums so far
//   inputs   [pair][column]          one stage, gathered from the input
//   weights  [pair][out channel]     the same stage
#pragma once

#include <cstdint>

#include "engines/portable/tiling.hpp"
#include "kernel/finish.hpp"
#include "kernel/loader.hpp"

namespace voxfuse::detail::portable {

template <class M, class T>
struct Kernel {
  static constexpr int thread_channels = ThreadTile<M::on_host>::channels;
  static constexpr int thread_voxels = ThreadTile<M::on_host>::voxels;
  using Sums = T[thread_channels][thread_voxels];

  Tiling tiling;
  const TapRange* phase_taps;
  const Index3* tap_offsets;
  const T* weights;
  Loader input;
  Program program;

  struct Stage {
    T* inputs;
    T* weights;
    int tap;      ///< of the first pair
    int channel;  ///< of the first pair
    int depth;
    bool is_first;
    bool is_last;
  };

  template <class Team>
  KOKKOS_FORCEINLINE_FUNCTION void operator()(const Team& team) const {
    const Boxes& boxes = tiling.boxes;
    // Teams that read the same input are neighbours.
    int sample = team.league_rank();
    const int block = tiling.blocks_per_group.peel(sample);
    Index3 box = boxes.peel(sample);
    const int group = tiling.groups.peel(sample);
    const int first_in_group = block * tiling.block_channels;
    Slice<T> slice{.values = team_scratch<T>(team, tiling.scratch_bytes),
                   .pitch = slice_pitch(tiling.columns),
                   .sample = sample,
                   .first_channel = group * tiling.out_channels + first_in_group,
                   .channels = lesser(tiling.block_channels, tiling.out_channels - first_in_group),
                   .channel_block = group * tiling.blocks_per_group.divisor() + block,
                   .voxel_block = 0,
                   .run = {}};
    const std::int64_t source = stride_times(tiling.split_k(sample).quotient, input.tensor.n) +
                                stride_times(group * tiling.in_channels, input.tensor.c);
    const auto phases = static_cast<int>(boxes.phases.volume());
    for (const int end = boxes.stack_end(box); box.d < end; ++box.d) {
      VOXFUSE_KEEP_LOOP
      for (int phase = 0; phase < phases; ++phase) {
        M::reread(*this).compute(team, slice, source, box, phase);
        finish<M>(team, program, slice);
      }
    }
  }

  template <class Team>
  KOKKOS_FORCEINLINE_FUNCTION void compute(const Team& team, Slice<T>& slice, std::int64_t source,
                                           Index3 box, int phase) const {
    slice.run = tiling.boxes.run(box, tiling.phases.cell(phase));
    slice.voxel_block = tiling.boxes.voxel_block(box, phase);
    convolve(team, slice, source, tiling.boxes.first_cell(box), phase_taps[phase]);
  }

  template <class Team>
  KOKKOS_FORCEINLINE_FUNCTION void convolve(const Team& team, const Slice<T>& slice,
                                            std::int64_t source, Index3 first_cell,
                                            TapRange taps) const {
    std::int64_t pairs_left = std::int64_t{taps.count} * tiling.in_channels;
    int first_channel = 0;
    if (tiling.split_k.divisor() > 1) {
      const std::int64_t share = divide_up(pairs_left, tiling.split_k.divisor());
      const std::int64_t before =
          lesser(share * tiling.split_k(slice.sample).remainder, pairs_left);
      pairs_left = lesser(pairs_left - before, share);
      taps.first += static_cast<int>(before / tiling.in_channels);
      first_channel = static_cast<int>(before % tiling.in_channels);
    }
    const T* next_weights =
        weights +
        ((std::int64_t{slice.channel_block} * tiling.taps + taps.first) * tiling.in_channels +
         first_channel) *
            tiling.block_channels;
    T* const inputs = slice.at(round_up(tiling.block_channels, slice_row_unit(sizeof(T))), 0);
    Stage stage{
        inputs, inputs + tiling.stage_depth * tiling.columns, taps.first, first_channel, 0, true,
        false};
    while (!stage.is_last) {
      stage.depth = static_cast<int>(lesser<std::int64_t>(pairs_left, tiling.stage_depth));
      pairs_left -= stage.depth;
      stage.is_last = pairs_left == 0;

      if (!stage.is_first) M::barrier(team);
      for_each_item<M>(team, stage.depth * tiling.block_channels / 4, [&](int quad) {
        quad_at(stage.weights + 4 * quad) = quad_at(next_weights + 4 * quad);
      });
      for_each_item<M>(team, round_up(slice.run.columns, thread_voxels),
                       [&](int column) { gather(source, first_cell, stage, column); });
      M::barrier(team);
      multiply(team, slice, stage);

      next_weights += stage.depth * tiling.block_channels;
      stage.channel += stage.depth;
      stage.tap += stage.channel / tiling.in_channels;
      stage.channel %= tiling.in_channels;
      stage.is_first = false;
    }
  }

  KOKKOS_FORCEINLINE_FUNCTION void gather(std::int64_t source, Index3 first_cell,
                                          const Stage& stage, int column) const {
    // A column that is no voxel takes the place of one, so that no coordinate overflows.
    const Index3 in_box = tiling.boxes.grid.cell(column);
    const Index3 cells = tiling.boxes.cells;
    const Index3 cell{lesser(first_cell.d + in_box.d, cells.d - 1),
                      lesser(first_cell.h + in_box.h, cells.h - 1),
                      lesser(first_cell.w + in_box.w, cells.w - 1)};
    const Index3 step = tiling.input_step;
    T* target = stage.inputs + column;
    int channel = stage.channel;
    for (int pair = 0, tap = stage.tap; pair < stage.depth; ++tap, channel = 0) {
      const Index3 shift = tap_offsets[tap];
      const std::int64_t offset = input.offset(
          {cell.d * step.d + shift.d, cell.h * step.h + shift.h, cell.w * step.w + shift.w});
      const int count = lesser(stage.depth - pair, tiling.in_channels - channel);
      T* rows = target + pair * tiling.columns;
      if (offset < 0) {
        for (int i = 0; i < count; ++i) rows[i * tiling.columns] = 0;
      } else {
        const TensorRef& tensor = input.tensor;
        with_storage<T>(tensor.storage, [&](auto tag) {
          const auto* values = static_cast<const Stored<decltype(tag)>*>(tensor.data) +
                               (source + offset + channel * tensor.c);
          for (int i = 0; i < count; ++i) rows[i * tiling.columns] = widen<M>(values[i * tensor.c]);
        });
      }
      pair += count;
    }
  }

  template <class Team>
  KOKKOS_FORCEINLINE_FUNCTION void multiply(const Team& team, const Slice<T>& slice,
                                            const Stage& stage) const {
    const int across = divide_up(slice.run.columns, thread_voxels);
    for_each_item<M>(team, divide_up(slice.channels, thread_channels) * across, [&](int item) {
      const int first_row = item / across * thread_channels;
      const int first_column = item % across * thread_voxels;
      Sums sums = {};
      for (int pair = 0; pair < stage.depth; ++pair) {
        T factors[thread_channels];
        T values[thread_voxels];
        read_quads(factors, stage.weights + (pair * tiling.block_channels + first_row));
        read_quads(values, stage.inputs + (pair * tiling.columns + first_column));
        VOXFUSE_UNROLL
        for (int row = 0; row < thread_channels; ++row) {
          VOXFUSE_UNROLL
          for (int i = 0; i < thread_voxels; ++i) sums[row][i] += factors[row] * values[i];
        }
      }
      add_to_slice(slice, stage, first_row, first_column, sums);
    });
  }

  KOKKOS_FORCEINLINE_FUNCTION void add_to_slice(const Slice<T>& slice, const Stage& stage,
                                                int first_row, int first_column, Sums& sums) const {
    if (!stage.is_first) {
      VOXFUSE_UNROLL
      for (int row = 0; row < thread_channels; ++row) {
        T earlier[thread_voxels];
        read_quads(earlier, slice.at(first_row + row, first_column));
        VOXFUSE_UNROLL
        for (int i = 0; i < thread_voxels; ++i) sums[row][i] += earlier[i];
      }
    }
    if (stage.is_last) {
      run_in_registers<M, 1>(program, slice.sample, slice.first_channel + first_row, sums);
    }
    VOXFUSE_UNROLL
    for (int row = 0; row < thread_channels; ++row) {
      VOXFUSE_UNROLL
      for (int i = 0; i < thread_voxels; i += 4) {
        quad_at(slice.at(first_row + row, first_column + i)) = {
            {sums[row][i], sums[row][i + 1], sums[row][i + 2], sums[row][i + 3]}};
      }
    }
  }
};

}  // namespace voxfuse::detail::portable
