// For depthwise layers with a cubic kernel. Each warp marches on its own through a stack of planes,
// with a square of 16 x 16 voxels of one channel. The next plane loads while one is multiplied.
#pragma once

#include <cstdint>

#include "cuda/banded/products.hpp"
#include "cuda/epilogue/column_target.hpp"
#include "cuda/epilogue/row_moments.hpp"
#include "cuda/epilogue/row_steps.hpp"

namespace voxfuse::detail::cuda {

struct BandedArguments {
  BandedTiling tiling;
  BandedTables tables;
  Loader input;
  bool stores_quads;  ///< rows are whole aligned fours
  Program program;
};

template <int Size, bool Rounds>
struct BandedKernel : BandedArguments {
  using Scratch = BandedScratch<Size>;
  static constexpr int scratch_bytes = team_warps * sizeof(Scratch);

  struct Place {
    int sample;
    int channel;
    int box;  ///< within the channel
    Index3 origin;
  };

  template <class Team>
  __device__ __forceinline__ void operator()(const Team& team) const {
    const int warp = uniform(opaque(team.team_rank()) >> 5);
    auto* const scratch = team_scratch<Scratch>(team, scratch_bytes) + warp;
    __builtin_assume(__isShared(scratch));
    const int number = team.league_rank() * team_warps + warp;
    if (number >= tiling.warps) return;
    const Place place = place_of(number);
    BandedProducts<Size, Rounds> products(tables, place.channel);
    RowMoments moments;
#pragma unroll 1
    for (int scan = 0; scan < 3; ++scan) {
      march(place, *scratch, products, moments);
      if (program.across != Across::voxels) break;
      const bool stands = moments.settle(program, [&](int row) {
        const int slot = place.box * BandedTiling::warp_partials + 8 * row + lane() / 4;
        return program.reduced.at<Partial<float>>(place.sample, place.channel, {0, 0, slot});
      });
      if (stands) break;
    }
  }

  [[nodiscard]] __device__ __forceinline__ Place place_of(int number) const {
    const int box = tiling.box_count.peel(number);
    const int channel = tiling.channels.peel(number);
    const Index3 cell = tiling.boxes.cell(box);
    return {number,
            channel,
            box,
            {cell.d * tiling.stack, cell.h * BandedTiling::square, cell.w * BandedTiling::square}};
  }

  __device__ __forceinline__ void march(const Place& place, Scratch& scratch,
                                        BandedProducts<Size, Rounds>& products,
                                        RowMoments& moments) const {
    const Index3 origin = place.origin;
    const Index3 tap = tiling.first_tap;
    BandedStaging<Size, Rounds> staging(input, scratch, place.sample,
                                        tiling.group_channels(place.channel).quotient,
                                        {origin.d + tap.d, origin.h + tap.h, origin.w + tap.w});
    const RowSteps steps(program, {place.sample, place.channel, 1, 0});
    const float weight_unit = tables.inverse_scales[place.channel];
    const ExponentRange allowed = *tables.input_exponents;
    const std::uint32_t mask = mask_of(origin);
    const int planes = min(tiling.stack, tiling.output.d - origin.d) + Size - 1;
    const int column = lane() % 4 * 2 + (stores_quads && lane() % 2 == 1 ? 6 : 0);
    ColumnTarget target(program.store, place.sample, place.channel,
                        {origin.d, origin.h + lane() / 4, origin.w + column}, 0);
    RunningScale running;
    products.clear();
    staging.load(0);
#pragma unroll 1
    for (int plane = 0; plane < planes; ++plane) {
      const float before = running.inverse();
      const TileScale scale = running.next(staging.exponents(), allowed);
      staging.write(scale);
      if (plane + 1 < planes) staging.load(plane + 1);
      if (before != 0 && scale.inverse != before)
        products.rescale((scale.splits() ? scale.factor : weight_unit) * before);
      BandedValues values;
      products.next(scratch, scale.splits(), values);
      if (plane < Size - 1) continue;
      const float factor = running.inverse() != 0 ? weight_unit * running.inverse() : 1;
      steps.run(values, {factor, factor}, [](int) { return true; });
      if (program.across == Across::voxels) {
        moments.take_pivots(values, {mask, mask >> 4U}, 0);
        moments.take(values, {mask, mask >> 4U}, [](int) { return true; });
        moments.count(__popc(mask & 15U), __popc(mask >> 4U));
      }
      if (program.store.data) store(target, mask, values);
    }
  }

  /// Of the lane's values that are voxels.
  [[nodiscard]] __device__ __forceinline__ std::uint32_t mask_of(Index3 origin) const {
    const int rows = tiling.output.h - origin.h - lane() / 4;
    const int columns = tiling.output.w - origin.w - lane() % 4 * 2;
    std::uint32_t mask = 0;
#pragma unroll
    for (int i = 0; i < 8; ++i)
      mask |= i / 4 * 8 < rows && i / 2 % 2 * 8 + i % 2 < columns ? 1U << i : 0U;
    return mask;
  }

  __device__ __forceinline__ void store(ColumnTarget& column, std::uint32_t mask,
                                        const BandedValues& values) const {
    const TensorRef& tensor = program.store;
    with_storage<float>(tensor.storage, [&](auto tag) {
      using Element = Stored<decltype(tag)>;
      Element* const upper = column.take<Element>(tensor.d);
      Element* const rows[2] = {upper, upper + 8 * tensor.h};
      if (stores_quads) {
        store_quad(rows[0], mask, values[0], lane() % 2 == 1);
        store_quad(rows[1], mask >> 4U, values[1], lane() % 2 == 1);
        return;
      }
#pragma unroll
      for (unsigned i = 0; i < 8; ++i) {
        store_packet_if((mask >> i & 1U) != 0, rows[i / 4] + (i / 2 % 2 * 8 + i % 2) * tensor.w,
                        narrow<M, Element>(values[i / 4][i % 4]));
      }
    });
  }

  /// Two lanes swap a pair, so that the even one has four of the first eight columns, and the odd
  /// one four of the second.
  template <class Element>
  __device__ __forceinline__ static void store_quad(Element* target, std::uint32_t exists,
                                                    const float (&row)[4], bool is_odd) {
    float quad[4];
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const float other = __shfl_xor_sync(~0U, is_odd ? row[i] : row[2 + i], 1);
      quad[i] = is_odd ? other : row[i];
      quad[2 + i] = is_odd ? row[2 + i] : other;
    }
    store_packet_if((exists & (is_odd ? 4U : 1U)) != 0, target,
                    Packet<Element, 4>::template pack<M>(quad));
  }
};

}  // namespace voxfuse::detail::cuda
