// Ends a pass on each warp's own sums, with no barrier and no slice: a store, statistics, or a
// reduction over a warp's channels.
#pragma once

#include <cstdint>

#include "cuda/epilogue/steps_in_place.hpp"
#include "cuda/epilogue/warp_sums.hpp"
#include "cuda/wgmma/pieces.hpp"

namespace voxfuse::detail::cuda {

template <int Columns, int Pair>
class DirectEpilogue {
 public:
  using Pieces = WarpPieces<Columns, Pair>;
  using Sums = WarpgroupSums<Columns>;

  __device__ __forceinline__ explicit DirectEpilogue(const Pieces& warp)
      : warp_(warp), program_(warp.program) {}

  /// Spoils the sums.
  __device__ __forceinline__ void finish(Sums& sums) const {
    if (warp_.channels <= 0) return;
    if (program_.across == Across::voxels) {
      program_.reducer == Reducer::moments ? write_moments(sums) : write_exponentials(sums);
    }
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

 private:
  static constexpr int count = Pieces::count;
  static constexpr int pieces = Pieces::pieces;
  static constexpr int piece_sums = Pieces::piece_sums;
  static constexpr int halves = Pieces::halves;

  /// Leaves the bits in the lower halves.
  template <class Element>
  __device__ __forceinline__ static void narrow_all(Sums& sums) {
    update_in_place(sums,
                    [](float x, int) { return __uint_as_float(narrow_pair<M, Element>(x, x)); });
  }

  template <int Bytes>
  __device__ __forceinline__ void store(const Sums& sums) const {
    const TensorRef& tensor = program_.store;
    char* const first = warp_.template start_in<Bytes>(tensor);
    if (tensor.c == 1) {
      store_channels_last<Bytes>(sums, first + Bytes * warp_.channel());
    } else if (warp_.channels >= 8 * halves) {
      store_rows<Bytes>(sums, first, 8 * halves);  // a constant count needs no predicates
    } else {
      store_rows<Bytes>(sums, first, warp_.channels);
    }
  }

  template <int Bytes>
  __device__ __forceinline__ void store_rows(const Sums& sums, char* first, int channels) const {
#pragma unroll
    for (int index = 0; index < pieces; ++index) {
      const int column = warp_.own_column(index);
      char* const target = moved(first, Pieces::offset_of(column), Bytes);
      const auto stride = static_cast<int>(program_.store.c);
#pragma unroll
      for (int half = 0; half < halves; ++half) {
        float values[8];
        warp_.turn(sums, index, half, values);
#pragma unroll
        for (int row = 8 * half; row < 8 * half + 8; ++row) {
          store_if<Bytes>(warp_.is_voxel(column) && row < channels,
                          row == 0 ? target : moved(target, stride, row * Bytes),
                          __float_as_uint(values[row % 8]));
        }
      }
    }
  }

  /// The eight quads of a warp already hold neighbouring channels.
  template <int Bytes>
  __device__ __forceinline__ void store_channels_last(const Sums& sums, char* first) const {
    const bool has_channel[2] = {warp_.channel() < warp_.channels,
                                 warp_.channel() + (Pair == 1 ? 8 : 0) < warp_.channels};
#pragma unroll
    for (int i = 0; i < count; ++i) {
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const int column = warp_.columns()[warp_.quad_column() + Pieces::column_of(half, i)];
        char* const target = moved(first, Pieces::offset_of(column), Bytes);
        store_if<Bytes>(warp_.is_voxel(column) && has_channel[half],
                        target + (Pair == 1 ? 8 * Bytes * half : 0),
                        __float_as_uint(sums[half][i]));
      }
    }
  }

  __device__ __forceinline__ void reduce_channels(Sums& sums) const {
    float* const reduced = program_.reduced.at<float>(
        warp_.sample, warp_.work.place().group * warp_.tiling.channel_parts + warp_.rows.part,
        warp_.origin());
    with_fold<M>(program_.reducer, [&](auto fold) {
      if (warp_.channels < warp_rows) {
        update_in_place(sums, [&](float x, int half) {
          return warp_.channel() + 8 * half < warp_.channels ? x : fold.template start<float>();
        });
      }
#pragma unroll
      for (int i = 0; i < count; ++i) sums[0][i] = fold.join(sums[0][i], sums[1][i]);
#pragma unroll
      for (int index = 0; index < pieces; ++index) {
        float values[8];
        warp_.turn(sums, index, 0, values);
#pragma unroll
        for (int row = 1; row < 8; ++row) values[0] = fold.join(values[0], values[row]);
        const int column = warp_.own_column(index);
        store_if<4>(warp_.is_voxel(column), reduced + (Pieces::offset_of(column)),
                    __float_as_uint(values[0] * program_.scale.as<float>()));
      }
    });
  }

  /// As `moments_of`, but squares that underflow are lost: the caller's eps must outweigh them.
  __device__ __forceinline__ void write_moments(const Sums& sums) const {
    using Range = SquareRange<float>;
    float pivots[2];
    float scales[2] = {1, 1};
#pragma unroll
    for (int half = 0; half < halves; ++half) {
      const auto is_voxel = [&](int i) {
        return warp_.is_voxel(warp_.columns()[warp_.quad_column() + Pieces::column_of(half, i)]);
      };
      pivots[half] =
          quad_pivot({sums[half][2], sums[half][count / 2]}, {is_voxel(2), is_voxel(count / 2)});
    }
    Partial<float> partials[halves];
#pragma unroll 1
    for (int scan = 0; scan < 3; ++scan) {
      // Four sums apart, so that an addition need not wait for the one before it.
      OffsetSums<float> parts[2][2];
#pragma unroll
      for (int i = 0; i < 4; ++i)
        parts[i / 2][i % 2] = {scales[i / 2 % halves],
                               pivots[i / 2 % halves] * scales[i / 2 % halves]};
      int voxels = 0;
#pragma unroll
      for (int index = 0; index < pieces; ++index) {
        std::uint32_t mask = __ballot_sync(~0U, warp_.is_voxel(warp_.own_column(index)));
        voxels += __popc(mask);
        mask >>= warp_.quad_column();
#pragma unroll
        for (int i = index * piece_sums; i < lesser((index + 1) * piece_sums, count); ++i) {
#pragma unroll
          for (int half = 0; half < 2; ++half) {
            add_if(mask, 1U << Pieces::column_of(half, i) % warp_size, sums[half][i],
                   parts[half][i % 2]);
          }
        }
      }
      if (voxels == 0) break;
      bool repeats = false;
#pragma unroll
      for (int half = 0; half < halves; ++half) {
        const auto total = [&](float OffsetSums<float>::*field) {
          const float own = parts[half][0].*field + parts[half][1].*field;
          return quad_sum(Pair == 1 ? own : own + (parts[1][0].*field + parts[1][1].*field));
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
    write_partials(partials);
  }

  /// Calls `body(sum, which of the thread's channels)`.
  template <class Body>
  __device__ __forceinline__ void for_each_voxel(const Sums& sums, const Body& body) const {
#pragma unroll
    for (int index = 0; index < pieces; ++index) {
      const std::uint32_t mask =
          __ballot_sync(~0U, warp_.is_voxel(warp_.own_column(index))) >> warp_.quad_column();
#pragma unroll
      for (int i = index * piece_sums; i < lesser((index + 1) * piece_sums, count); ++i) {
#pragma unroll
        for (int half = 0; half < 2; ++half) {
          if ((mask >> Pieces::column_of(half, i) % warp_size & 1U) != 0)
            body(sums[half][i], half % halves);
        }
      }
    }
  }

  /// As `exponentials_of`.
  __device__ __forceinline__ void write_exponentials(const Sums& sums) const {
    constexpr float largest = largest_finite<float>();
    Partial<float> partials[halves];
    for (Partial<float>& partial : partials) partial.value = -largest;
    for_each_voxel(
        sums, [&](float x, int half) { partials[half].value = M::max(partials[half].value, x); });
#pragma unroll
    for (Partial<float>& partial : partials) {
      for (int lanes = 1; lanes < 4; lanes *= 2)
        partial.value = M::max(partial.value, __shfl_xor_sync(~0U, partial.value, lanes));
      partial.value = M::min(partial.value, largest);
    }
    for_each_voxel(
        sums, [&](float x, int half) { partials[half].count += M::exp(x - partials[half].value); });
    for (Partial<float>& partial : partials) partial.count = quad_sum(partial.count);
    write_partials(partials);
  }

  __device__ __forceinline__ void write_partials(const Partial<float> (&partials)[halves]) const {
    const int voxel_block =
        warp_.rows.place_number * warp_.tiling.strips.runs_in_sample() + warp_.start.number;
#pragma unroll
    for (int half = 0; half < halves; ++half) {
      if ((warp_.work.thread & 3) != 0 || warp_.channel() + 8 * half >= warp_.channels) continue;
      *program_.reduced.at<Partial<float>>(
          warp_.sample, warp_.first_channel + warp_.channel() + 8 * half, {0, 0, voxel_block}) =
          partials[half];
    }
  }

  const Pieces& warp_;
  const Program& program_;
};

}  // namespace voxfuse::detail::cuda
