// Where a warp's sums lie in the volume, and their way to and from whole rows of memory.
//
// A thread holds two rows of a few columns. The warp turns them around in scratch, a piece at a
// time, until a lane holds eight channels of one voxel.
#pragma once

#include <cstdint>

#include "cuda/ptx/wgmma.hpp"
#include "cuda/wgmma/arguments.hpp"
#include "kernel/storage.hpp"

namespace voxfuse::detail::cuda {

/// Fills a table with each column's `ColumnFlag`s, below its offset from the run's origin.
template <int Columns, int Pair>
__device__ __forceinline__ void locate_columns(const WgmmaArguments& arguments,
                                               const TeamWork& work) {
  const Strips& strips = arguments.tiling.strips;
  const Program& program = arguments.program;
  const TensorRef& target = program.across == Across::channels ? program.reduced : program.store;
  const RunStart start = work.place().start;
  const VoxelRun run = strips.voxels(start, {});
#pragma unroll 1
  for (int column = work.thread; column < round_up(Pair * Columns, warp_size);
       column += gpu_team_size) {
    const Index3 cell = run.cell(column);
    const auto is_last = [&](int Index3::*axis) {
      return start.origin.*axis + cell.*axis == strips.cells.*axis - 1;
    };
    const int flags = (column < run.columns && run.holds(cell) ? 0 : no_cell) |
                      (!strips.spans || is_last(&Index3::d) ? last_d : 0) |
                      (is_last(&Index3::h) ? last_h : 0) | (is_last(&Index3::w) ? last_w : 0);
    const auto along = [&](int Index3::*axis, std::int64_t stride) {
      return static_cast<std::uint32_t>(cell.*axis * run.step.*axis) *
             static_cast<std::uint32_t>(stride);
    };
    work.at<std::uint32_t>(arguments.tiling.columns_start)[column] =
        (along(&Index3::d, target.d) + along(&Index3::h, target.h) + along(&Index3::w, target.w))
            << column_flag_bits |
        flags;
  }
}

/// With `Pair` = 1 a thread's rows are two channels, 8 apart. With 2 they are the two places of
/// one.
template <int Columns, int Pair>
struct WarpPieces {
  using Sums = WarpgroupSums<Columns>;

  static constexpr int count = Columns / 4;
  static constexpr int pieces = divide_up(Pair * Columns, warp_size);
  static constexpr int piece_sums = 8 / Pair;              // of one row
  static constexpr int piece_pitch = Pair == 1 ? 36 : 40;  // no bank is met twice
  static constexpr int halves = 2 / Pair;

  const WgmmaTiling& tiling;
  const Program& program;
  const TeamWork& work;
  const WarpRows& rows;
  const RunStart& start;
  int sample;
  int first_channel;
  int channels;  ///< that exist from the first on
  int gaps;

  __device__ __forceinline__ WarpPieces(const WgmmaArguments& arguments, const TeamWork& team_work,
                                        const WarpRows& own_rows, int own_sample)
      : tiling(arguments.tiling),
        program(arguments.program),
        work(team_work),
        rows(own_rows),
        start(work.place().start),
        sample(own_sample),
        first_channel(work.place().group * tiling.out_channels + rows.first_channel),
        channels(uniform(rows.place_number < 0 ? 0 : tiling.out_channels - rows.first_channel)),
        gaps(rows.gaps &
             (tiling.strips.spans || start.origin.d == tiling.strips.cells.d - 1 ? ~0 : ~last_d)) {}

  [[nodiscard]] __device__ __forceinline__ int channel() const {
    return channel_of_quad(work.lane() / 4);
  }
  [[nodiscard]] __device__ __forceinline__ int quad_column() const {
    return (work.thread & 3) * 2 * Pair;
  }

  [[nodiscard]] __device__ __forceinline__ Index3 origin() const {
    const Index3 step = tiling.strips.step;
    return {start.origin.d * step.d + rows.d, start.origin.h * step.h + rows.h,
            start.origin.w * step.w + rows.w};
  }

  [[nodiscard]] __device__ __forceinline__ const int* columns() const {
    return work.at<const int>(tiling.columns_start);
  }
  [[nodiscard]] __device__ __forceinline__ int own_column(int piece) const {
    return columns()[piece * warp_size + work.lane()];
  }
  [[nodiscard]] __device__ __forceinline__ bool is_voxel(int column) const {
    return (column & gaps) == 0;
  }

  [[nodiscard]] __device__ __forceinline__ static int offset_of(int column) {
    return column >> column_flag_bits;
  }

  /// The column of a sum, for the first lane of a quad.
  __device__ __forceinline__ static constexpr int column_of(int half, int i) {
    const int cell = i / 2 * 8 + i % 2;
    return Pair == 1 ? cell : 2 * cell + half;
  }

  [[nodiscard]] __device__ __forceinline__ float* piece() const {
    return work.at<float>(tiling.tile_end) + work.warp() * WgmmaTiling::piece_floats;
  }

  /// Where the thread's sums `i` and `i + 1` of a row lie in their piece.
  [[nodiscard]] __device__ __forceinline__ float* own_in_piece(int i) const {
    return piece() + channel() * piece_pitch + quad_column() + column_of(0, i) % warp_size;
  }

  /// Pairs lie in the order of their registers, which swaps the middle two of four columns.
  [[nodiscard]] __device__ __forceinline__ float* lane_column() const {
    const int lane = work.lane();
    return piece() + (Pair == 1 ? lane : (lane & ~3) | (lane & 1) << 1 | (lane & 2) >> 1);
  }

  /// Gives each lane eight channels at its column of a piece.
  __device__ __forceinline__ void turn(const Sums& sums, int index, int half,
                                       float (&values)[8]) const {
    __syncwarp();
#pragma unroll
    for (int i = index * piece_sums; i < lesser((index + 1) * piece_sums, count); i += 2) {
      if constexpr (Pair == 1) {
        *reinterpret_cast<float2*>(own_in_piece(i)) = {sums[half][i], sums[half][i + 1]};
      } else {
        *reinterpret_cast<float4*>(own_in_piece(i)) = {sums[0][i], sums[0][i + 1], sums[1][i],
                                                       sums[1][i + 1]};
      }
    }
    __syncwarp();
#pragma unroll
    for (int row = 0; row < 8; ++row) values[row] = lane_column()[row * piece_pitch];
  }

  /// The reverse of `turn`. Calls `body(index in a row, half, value)`.
  template <class Body>
  __device__ __forceinline__ void turn_back(const std::uint32_t (&bits)[8], int index, int half,
                                            const Body& body) const {
    __syncwarp();
#pragma unroll
    for (int row = 0; row < 8; ++row) lane_column()[row * piece_pitch] = __uint_as_float(bits[row]);
    __syncwarp();
#pragma unroll
    for (int i = index * piece_sums; i < lesser((index + 1) * piece_sums, count); i += 2) {
      const auto read = *reinterpret_cast<const Packet<float, 2 * Pair>*>(own_in_piece(i));
#pragma unroll
      for (int j = 0; j < 2 * Pair; ++j) body(i + j % 2, half + j / 2, read.words[j]);
    }
  }

  /// Where the warp's first channel begins in a tensor with the strides of the table.
  template <int Bytes>
  [[nodiscard]] __device__ __forceinline__ char* start_in(const TensorRef& tensor) const {
    return static_cast<char*>(tensor.data) +
           Bytes * (stride_times(sample, tensor.n) + stride_times(first_channel, tensor.c) +
                    tensor.offset(origin()));
  }
};

}  // namespace voxfuse::detail::cuda
