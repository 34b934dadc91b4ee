// For kernels of one tap with few output channels, as in the last layer of a network. One team
// computes all channels of a stack of boxes. Each input value is needed once, so nothing is staged:
// a thread reads four neighbours of one channel after another, and keeps their sums in registers.
#pragma once

#include <cstdint>

#include "engines/pointwise/tiling.hpp"
#include "kernel/finish.hpp"
#include "kernel/loader.hpp"

namespace voxfuse::detail::pointwise {

template <class M>
struct Kernel {
  static constexpr int voxels = Tiling::voxels;

  Tiling tiling;
  const float* weights;
  Loader input;
  Program program;

  template <class Team>
  KOKKOS_FORCEINLINE_FUNCTION void operator()(const Team& team) const {
    const Boxes& boxes = tiling.boxes;
    int sample = team.league_rank();
    Index3 box = boxes.peel(sample);
    auto* const values = team_scratch<float>(team, tiling.scratch_bytes);
    VOXFUSE_KEEP_LOOP
    for (const int end = boxes.stack_end(box); box.d < end; ++box.d) {
      const Kernel& kernel = M::reread(*this);
      const Slice<float> slice = kernel.slice_at(values, sample, box);
      for_each_item<M>(team, divide_up(slice.run.columns, voxels), [&](int item) {
        if (kernel.tiling.rows == Tiling::few_rows) {
          kernel.template compute<Tiling::few_rows>(slice, item * voxels);
        } else {
          kernel.template compute<Tiling::most_rows>(slice, item * voxels);
        }
      });
      finish<M>(team, program, slice);
      M::barrier(team);
    }
  }

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION Slice<float> slice_at(float* values, int sample,
                                                                  Index3 box) const {
    return {.values = values,
            .pitch = tiling.slice_pitch,
            .sample = sample,
            .first_channel = 0,
            .channels = tiling.out_channels,
            .channel_block = 0,
            .voxel_block = tiling.boxes.voxel_block(box, 0),
            .run = tiling.boxes.run(box, {})};
  }

  template <int Rows>
  KOKKOS_FORCEINLINE_FUNCTION void compute(const Slice<float>& slice, int column) const {
    const Index3 cell = slice.run.cell(column);
    float sums[Rows][voxels] = {};
    if (slice.run.holds(cell)) {
      with_storage<float>(input.tensor.storage, [&](auto tag) {
        using Element = const Stored<decltype(tag)>;
        add_channels(sums, slice.sample,
                     input.tensor.at<Element>(slice.sample, 0, slice.run.voxel(cell)),
                     slice.run.extents.w - cell.w);
      });
      run_in_registers<M, 1>(program, slice.sample, 0, sums);
    }
    VOXFUSE_UNROLL
    for (int row = 0; row < Rows; ++row)
      quad_at(slice.at(row, column)) = {{sums[row][0], sums[row][1], sums[row][2], sums[row][3]}};
  }

  /// The row has `left` voxels from `next` on.
  template <int Rows, class Element>
  KOKKOS_FORCEINLINE_FUNCTION void add_channels(float (&sums)[Rows][voxels], int sample,
                                                const Element* next, int left) const {
    using Four = Packet<Element, voxels>;
    constexpr int batch = Rows == Tiling::few_rows ? 8 : 4;  // of loads in flight
    const TensorRef& tensor = input.tensor;
    int channel = 0;
    if (tensor.w == 1 && left >= voxels && tensor.c % voxels == 0 && Four::fits(next)) {
      VOXFUSE_KEEP_LOOP
      for (; channel + batch <= tiling.in_channels; channel += batch) {
        Four loaded[batch];
        VOXFUSE_UNROLL
        for (Four& four : loaded) {
          four = M::template load<Four>(next);
          M::advance(next, tensor.c);
        }
        VOXFUSE_UNROLL
        for (int i = 0; i < batch; ++i) {
          float values[voxels];
          loaded[i].template unpack<M>(values);
          add_channel(sums, sample, channel + i, values);
        }
      }
    }
    std::int64_t offsets[voxels];  // past the row's end, of its last voxel
    VOXFUSE_UNROLL
    for (int i = 0; i < voxels; ++i) offsets[i] = stride_times(lesser(i, left - 1), tensor.w);
    VOXFUSE_KEEP_LOOP
    for (; channel < tiling.in_channels; channel += batch) {
      Element loaded[batch][voxels] = {};
      VOXFUSE_UNROLL
      for (int i = 0; i < batch; ++i) {
        if (channel + i >= tiling.in_channels) break;
        VOXFUSE_UNROLL
        for (int voxel = 0; voxel < voxels; ++voxel) loaded[i][voxel] = next[offsets[voxel]];
        M::advance(next, tensor.c);
      }
      VOXFUSE_UNROLL
      for (int i = 0; i < batch; ++i) {
        if (channel + i >= tiling.in_channels) break;
        float values[voxels];
        VOXFUSE_UNROLL
        for (int voxel = 0; voxel < voxels; ++voxel) values[voxel] = widen<M>(loaded[i][voxel]);
        add_channel(sums, sample, channel + i, values);
      }
    }
  }

  template <int Rows>
  KOKKOS_FORCEINLINE_FUNCTION void add_channel(float (&sums)[Rows][voxels], int sample, int channel,
                                               float (&values)[voxels]) const {
    if (input.prologue.table) {
      const Affine<float> by = *input.prologue.at(sample, channel);
      VOXFUSE_UNROLL
      for (float& value : values) value = after_prologue(value, by);
    }
    float factors[Rows];
    read_quads(factors, weights + channel * Rows);
    VOXFUSE_UNROLL
    for (int row = 0; row < Rows; ++row) {
      VOXFUSE_UNROLL
      for (int i = 0; i < voxels; ++i) sums[row][i] += factors[row] * values[i];
    }
  }
};

}  // namespace voxfuse::detail::pointwise
