// Ends a pass on each warp's own sums, with no barrier and no slice: a store, moments, or a
// reduction over a warp's channels.
//
// A thread holds two rows of a few columns. To store whole rows of memory, the warp turns its sums
// around in scratch, a piece at a time, until a lane holds eight channels of one voxel.
#pragma once

#include <cstdint>

#include "cuda/wgmma_staging.hpp"
#include "kernel/interpreter.hpp"
#include "kernel/summary.hpp"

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
class DirectEnd {
 public:
  using Sums = WarpgroupSums<Columns>;

  __device__ __forceinline__ DirectEnd(const WgmmaArguments& arguments, const TeamWork& work,
                                       const WarpRows& rows, int sample)
      : tiling_(arguments.tiling),
        program_(arguments.program),
        work_(work),
        rows_(rows),
        start_(work.place().start),
        sample_(sample),
        first_channel_(work.place().group * tiling_.out_channels + rows.first_channel),
        channels_(uniform(rows.place_number < 0 ? 0 : tiling_.out_channels - rows.first_channel)),
        gaps_(rows.gaps &
              (tiling_.strips.spans || start_.origin.d == tiling_.strips.cells.d - 1 ? ~0
                                                                                     : ~last_d)) {}

  /// Spoils the sums.
  __device__ __forceinline__ void finish(Sums& sums) const {
    if (channels_ <= 0) return;
    if (program_.across == Across::voxels) write_moments(sums);
    if constexpr (Pair == 1) {
      if (program_.across == Across::channels) return reduce_channels(sums);
    }
    const TensorRef& tensor = program_.store;
    if (!tensor.data) return;
    if (tensor.storage == Storage::native) return store<4>(sums);
    if (tensor.storage == Storage::float16) narrow_all<Float16>(sums);
    if (tensor.storage == Storage::bfloat16) narrow_all<BFloat16>(sums);
    store<2>(sums);
  }

  /// Runs the steps that did not suit the accumulators on each piece, and stores it.
  __device__ __forceinline__ void step_and_store(const Sums& sums) const {
    if (channels_ <= 0) return;
    const VoxelRun run = tiling_.strips.voxels(start_, {rows_.d, rows_.h, rows_.w});
    const int parts = uniform(divide_up(run.columns, warp_size)) * halves;
#pragma unroll 1
    for (int part = 0; part < parts; ++part) {
      const int first_row = part % halves * 8;
      if (first_row >= channels_) continue;
      __syncwarp();
      with_constant<0, pieces * halves>(
          part, [&](auto known) { write_piece(sums, known.value / halves, known.value % halves); });
      float turned[8];
      read_piece(turned);
      const int column = part / halves * warp_size + work_.lane();
      const Index3 cell = run.cell(column);
      if (column >= run.columns || !run.holds(cell)) continue;
      const Column<float, 8> voxel{sample_, first_channel_ + first_row, channels_ - first_row,
                                   run.voxel(cell)};
      float values[8][1];
      update_each(values, [&](float, int row) { return turned[row]; });
      run_on_column<M>(program_.instructions + program_.register_steps,
                       program_.instructions + program_.steps, voxel, values);
      voxel.template store<M>(program_.store, values);
    }
  }

 private:
  static constexpr int count = Columns / 4;
  static constexpr int pieces = divide_up(Pair * Columns, warp_size);
  static constexpr int piece_sums = 8 / Pair;              // of one row
  static constexpr int piece_pitch = Pair == 1 ? 36 : 40;  // no bank is met twice
  static constexpr int halves = 2 / Pair;

  [[nodiscard]] __device__ __forceinline__ int channel() const {
    return channel_of_quad(work_.lane() / 4);
  }
  [[nodiscard]] __device__ __forceinline__ int quad_column() const {
    return (work_.thread & 3) * 2 * Pair;
  }

  [[nodiscard]] __device__ __forceinline__ Index3 origin() const {
    const Index3 step = tiling_.strips.step;
    return {start_.origin.d * step.d + rows_.d, start_.origin.h * step.h + rows_.h,
            start_.origin.w * step.w + rows_.w};
  }

  [[nodiscard]] __device__ __forceinline__ const int* columns() const {
    return work_.at<const int>(tiling_.columns_start);
  }
  [[nodiscard]] __device__ __forceinline__ int own_column(int piece) const {
    return columns()[piece * warp_size + work_.lane()];
  }
  [[nodiscard]] __device__ __forceinline__ bool is_voxel(int column) const {
    return (column & gaps_) == 0;
  }

  [[nodiscard]] __device__ __forceinline__ static int offset_of(int column) {
    return column >> column_flag_bits;
  }

  /// The column of a sum, for the first lane of a quad.
  __device__ __forceinline__ static constexpr int column_of(int half, int i) {
    const int cell = i / 2 * 8 + i % 2;
    return Pair == 1 ? cell : 2 * cell + half;
  }

  /// Calls `body(index)` from a branch for each index, as only constants can index registers.
  template <int First, int End, class Body>
  __device__ __forceinline__ static void with_constant(int index, const Body& body) {
    if constexpr (First + 1 == End) {
      body(std::integral_constant<int, First>{});
    } else if (index < (First + End) / 2) {
      with_constant<First, (First + End) / 2>(index, body);
    } else {
      with_constant<(First + End) / 2, End>(index, body);
    }
  }

  [[nodiscard]] __device__ __forceinline__ float* piece() const {
    return work_.at<float>(tiling_.tile_end) + work_.warp() * WgmmaTiling::piece_floats;
  }

  __device__ __forceinline__ void write_piece(const Sums& sums, int index, int half) const {
    float* const own = piece() + channel() * piece_pitch + quad_column();
#pragma unroll
    for (int i = index * piece_sums; i < lesser((index + 1) * piece_sums, count); i += 2) {
      float* const target = own + column_of(0, i) % warp_size;
      if constexpr (Pair == 1) {
        *reinterpret_cast<float2*>(target) = {sums[half][i], sums[half][i + 1]};
      } else {
        *reinterpret_cast<float4*>(target) = {sums[0][i], sums[0][i + 1], sums[1][i],
                                              sums[1][i + 1]};
      }
    }
  }

  __device__ __forceinline__ void read_piece(float (&values)[8]) const {
    __syncwarp();
    // Pairs were written in the order of their registers, which swaps the middle two of four.
    const int lane = work_.lane();
    const int column = Pair == 1 ? lane : (lane & ~3) | (lane & 1) << 1 | (lane & 2) >> 1;
#pragma unroll
    for (int row = 0; row < 8; ++row) values[row] = piece()[row * piece_pitch + column];
  }

  /// Gives each lane eight channels at its column of a piece.
  __device__ __forceinline__ void turn(const Sums& sums, int index, int half,
                                       float (&values)[8]) const {
    __syncwarp();
    write_piece(sums, index, half);
    read_piece(values);
  }

  /// Leaves the bits in the lower halves.
  template <class Element>
  __device__ __forceinline__ static void narrow_all(Sums& sums) {
    update_in_place(sums,
                    [](float x, int) { return __uint_as_float(narrow_pair<M, Element>(x, x)); });
  }

  template <int Bytes>
  __device__ __forceinline__ void store(const Sums& sums) const {
    const TensorRef& tensor = program_.store;
    char* const first = static_cast<char*>(tensor.data) +
                        Bytes * (stride_times(sample_, tensor.n) +
                                 stride_times(first_channel_, tensor.c) + tensor.offset(origin()));
    if (tensor.c == 1) {
      store_channels_last<Bytes>(sums, first + Bytes * channel());
    } else if (channels_ >= 8 * halves) {
      store_rows<Bytes>(sums, first, 8 * halves);  // a constant count needs no predicates
    } else {
      store_rows<Bytes>(sums, first, channels_);
    }
  }

  template <int Bytes>
  __device__ __forceinline__ void store_rows(const Sums& sums, char* first, int channels) const {
#pragma unroll
    for (int index = 0; index < pieces; ++index) {
      const int column = own_column(index);
      char* const target = moved(first, offset_of(column), Bytes);
      const auto stride = static_cast<int>(program_.store.c);
#pragma unroll
      for (int half = 0; half < halves; ++half) {
        float values[8];
        turn(sums, index, half, values);
#pragma unroll
        for (int row = 8 * half; row < 8 * half + 8; ++row) {
          store_if<Bytes>(is_voxel(column) && row < channels,
                          row == 0 ? target : moved(target, stride, row * Bytes),
                          __float_as_uint(values[row % 8]));
        }
      }
    }
  }

  /// The eight quads of a warp already hold neighbouring channels.
  template <int Bytes>
  __device__ __forceinline__ void store_channels_last(const Sums& sums, char* first) const {
    const bool has_channel[2] = {channel() < channels_,
                                 channel() + (Pair == 1 ? 8 : 0) < channels_};
#pragma unroll
    for (int i = 0; i < count; ++i) {
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const int column = columns()[quad_column() + column_of(half, i)];
        char* const target = moved(first, offset_of(column), Bytes);
        store_if<Bytes>(is_voxel(column) && has_channel[half],
                        target + (Pair == 1 ? 8 * Bytes * half : 0),
                        __float_as_uint(sums[half][i]));
      }
    }
  }

  __device__ __forceinline__ void reduce_channels(Sums& sums) const {
    float* const reduced = program_.reduced.at<float>(
        sample_, work_.place().group * tiling_.channel_parts + rows_.part, origin());
    with_fold<M>(program_.reducer, [&](auto fold) {
      if (channels_ < warp_rows) {
        update_in_place(sums, [&](float x, int half) {
          return channel() + 8 * half < channels_ ? x : fold.template start<float>();
        });
      }
#pragma unroll
      for (int i = 0; i < count; ++i) sums[0][i] = fold.join(sums[0][i], sums[1][i]);
#pragma unroll
      for (int index = 0; index < pieces; ++index) {
        float values[8];
        turn(sums, index, 0, values);
#pragma unroll
        for (int row = 1; row < 8; ++row) values[0] = fold.join(values[0], values[row]);
        const int column = own_column(index);
        store_if<4>(is_voxel(column), reduced + (offset_of(column)),
                    __float_as_uint(values[0] * program_.scale.as<float>()));
      }
    });
  }

  /// Over the four lanes that hold one channel.
  __device__ __forceinline__ static float channel_sum(float x) {
    x += __shfl_xor_sync(~0U, x, 1);
    return x + __shfl_xor_sync(~0U, x, 2);
  }

  /// `OffsetSums::add` if `mask` has `bit`. The compiler would turn a condition into selections.
  __device__ __forceinline__ static void add_if(std::uint32_t mask, std::uint32_t bit, float x,
                                                OffsetSums<float>& sums) {
    asm("{ .reg .pred p; .reg .b32 t; and.b32 t, %2, %3; setp.ne.b32 p, t, 0; "
        "@p add.f32 %0, %0, %4; @p fma.rn.f32 %1, %4, %4, %1; }"
        : "+f"(sums.offsets), "+f"(sums.squares)
        : "r"(mask), "r"(bit), "f"(x * sums.scale - sums.scaled_pivot));
  }

  /// As `moments_of`, but squares that underflow are lost: the caller's eps must outweigh them.
  __device__ __forceinline__ void write_moments(const Sums& sums) const {
    using Range = SquareRange<float>;
    // Any value near the mean will do, so it does not matter if these columns are no voxels.
    float pivots[2];
    float scales[2] = {1, 1};
#pragma unroll
    for (int half = 0; half < halves; ++half) {
      pivots[half] = channel_sum(0.125F * sums[half][2] + 0.125F * sums[half][count / 2]);
      if (!is_finite(pivots[half])) pivots[half] = 0;
    }
    Partial<float> partials[halves];
#pragma unroll 1
    for (int sweep = 0; sweep < 3; ++sweep) {
      // Four sums apart, so that an addition need not wait for the one before it.
      OffsetSums<float> parts[2][2];
#pragma unroll
      for (int i = 0; i < 4; ++i)
        parts[i / 2][i % 2] = {scales[i / 2 % halves],
                               pivots[i / 2 % halves] * scales[i / 2 % halves]};
      int voxels = 0;
#pragma unroll
      for (int index = 0; index < pieces; ++index) {
        std::uint32_t mask = __ballot_sync(~0U, is_voxel(own_column(index)));
        voxels += __popc(mask);
        mask >>= quad_column();
#pragma unroll
        for (int i = index * piece_sums; i < lesser((index + 1) * piece_sums, count); ++i) {
#pragma unroll
          for (int half = 0; half < 2; ++half) {
            add_if(mask, 1U << column_of(half, i) % warp_size, sums[half][i], parts[half][i % 2]);
          }
        }
      }
      if (voxels == 0) break;
      bool repeats = false;
#pragma unroll
      for (int half = 0; half < halves; ++half) {
        const auto total = [&](float OffsetSums<float>::*field) {
          const float own = parts[half][0].*field + parts[half][1].*field;
          return channel_sum(Pair == 1 ? own : own + (parts[1][0].*field + parts[1][1].*field));
        };
        const OffsetSums<float> totals{
            scales[half], parts[half][0].scaled_pivot, static_cast<float>(voxels),
            total(&OffsetSums<float>::offsets), total(&OffsetSums<float>::squares)};
        const Partial<float> moments = partials[half] = totals.template moments<M>();
        if (scales[half] == 1 && !(totals.squares < Range::huge)) {
          scales[half] = 1 / Range::rescale;
          repeats = true;
        } else if (fabsf(moments.drift) > 3 * moments.deviation) {
          pivots[half] += moments.drift;
          repeats = true;
        }
      }
      if (!__any_sync(~0U, repeats)) break;
    }
    const int voxel_block = rows_.place_number * tiling_.strips.runs_in_sample() + start_.number;
#pragma unroll
    for (int half = 0; half < halves; ++half) {
      if ((work_.thread & 3) != 0 || channel() + 8 * half >= channels_) continue;
      *program_.reduced.at<Partial<float>>(sample_, first_channel_ + channel() + 8 * half,
                                           {0, 0, voxel_block}) = partials[half];
    }
  }

  const WgmmaTiling& tiling_;
  const Program& program_;
  const TeamWork& work_;
  const WarpRows& rows_;
  const RunStart& start_;
  int sample_;
  int first_channel_;
  int channels_;  ///< that exist from the first on
  int gaps_;
};

}  // namespace voxfuse::detail::cuda
