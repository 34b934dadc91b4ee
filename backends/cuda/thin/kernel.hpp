// For layers with few input channels, whose tail costs more than their products. One team stages a
// box with its halo, and computes all channels of a group for it. Each warp then marches through
// the planes with columns of 16 voxels, and needs no further barrier.
#pragma once

#include <cstdint>

#include "cuda/epilogue/row_moments.hpp"
#include "cuda/epilogue/row_steps.hpp"
#include "cuda/thin/epilogues.hpp"
#include "cuda/thin/products.hpp"
#include "cuda/thin/staging.hpp"

namespace voxfuse::detail::cuda {

template <int Eights, bool Rounds, ThinEpilogue Kind>
struct ThinKernel : ThinArguments {
  using Products = ThinProducts<Eights, Rounds>;
  using Values = ThinValues<Rounds>;
  /// The planes before the box that the first values hold. Without rounding, `Stretch::first`
  /// takes those.
  static constexpr int lead = Rounds ? ThinTiling::kernel_planes - 1 : 0;
  static constexpr int column_pairs = ThinTiling::column_voxels / 2;

  template <class Team>
  __device__ __forceinline__ void operator()(const Team& team) const {
    const int thread = opaque(team.team_rank());
    const int warp = uniform(thread >> 5);
    const ThinBox box = box_of(team.league_rank());
    char* const scratch = team_scratch<char>(team, ThinTiling::scratch_bytes);
    __builtin_assume(__isShared(scratch));
    auto* const tile = reinterpret_cast<uint2*>(scratch + ThinTiling::header_bytes);
    const TileScale scale = ThinStaging(*this, box, thread)
                                .write<Rounds>(team, reinterpret_cast<Magnitudes*>(scratch), tile);
    const int rows_of_pairs = Kind == ThinEpilogue::pool ? box.extents.h & ~1 : box.extents.h;
    const int pairs = rows_of_pairs * tiling.row_pairs.divisor();
    const int columns = divide_up(pairs, column_pairs);
#pragma unroll 1
    for (int block = 0; block < tiling.blocks; ++block) {
      const int in_group = block * ThinTiling::block_channels + lane() / 4 * 2;
      const ThinRows rows{box.sample, box.group * tiling.blocks + block,
                          box.group * tiling.out_channels + in_group,
                          tiling.out_channels - in_group};
      Products products(*this, rows.block);
      const RowSteps steps(program, {rows.sample, rows.channel, rows.channels, 1});
      const auto factor_of = [&](int row) {
        return scale.splits() ? tables.inverse_scales[rows.channel + row] * scale.inverse : 1;
      };
      const float factors[2] = {factor_of(0), factor_of(1)};
      RowMoments moments;
#pragma unroll 1
      for (int scan = 0; scan < 3; ++scan) {
        // The warps take turns, through the columns of all blocks.
#pragma unroll 1
        for (int column = (warp - block * columns) & (team_warps - 1); column < columns;
             column += team_warps) {
          const Index3 cell = cell_of(min(column * column_pairs + lane() / 4, pairs - 1));
          products.start_column(cell.h * tiling.tile.pitch.divisor() + cell.w);
          const ThinVoxels voxels = voxels_of(box, column * column_pairs + lane() % 4 * 2);
          end_column(rows, voxels, box.extents.d, moments, [&](const auto& take) {
            march(products, tile, scale.splits(), box.extents.d,
                  [&](Values& values, ThinPlanes at) {
                    steps.run(values, factors, [&](int plane) { return at.has(plane); });
                    take(values, at);
                  });
          });
        }
        if constexpr (Kind != ThinEpilogue::moments) break;
        const bool stands = moments.settle(program, [&](int row) {
          const Index3 slot{0, 0, box.number * team_warps + warp};
          return row < rows.channels
                     ? program.reduced.at<Partial<float>>(rows.sample, rows.channel + row, slot)
                     : nullptr;
        });
        if (stands) break;
      }
    }
  }

  [[nodiscard]] __device__ __forceinline__ ThinBox box_of(int team) const {
    const int number = tiling.box_count.peel(team);
    const int group = tiling.groups.peel(team);
    const Index3 box = tiling.boxes.cell(number);
    const Index3 origin{box.d * tiling.box.d, box.h * tiling.box.h, box.w * tiling.box.w};
    const auto left = [&](int Index3::*axis) {
      return min(tiling.box.*axis, tiling.output.*axis - origin.*axis);
    };
    return {team, group, number, origin, {left(&Index3::d), left(&Index3::h), left(&Index3::w)}};
  }

  /// Of a pair's first voxel in the box. For a pool, every two pairs lie above each other.
  [[nodiscard]] __device__ __forceinline__ Index3 cell_of(int pair) const {
    constexpr int stacked = Kind == ThinEpilogue::pool ? 1 : 0;
    const Division place = tiling.row_pairs(pair >> stacked);
    return {0, (place.quotient << stacked) + (pair & stacked), 2 * place.remainder};
  }

  [[nodiscard]] __device__ __forceinline__ ThinVoxels voxels_of(const ThinBox& box,
                                                                int first_pair) const {
    ThinVoxels voxels{};
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const Index3 cell = cell_of(first_pair + i);
      voxels.pairs[i] = {box.origin.d, box.origin.h + cell.h, box.origin.w + cell.w};
      const int left = cell.h < box.extents.h ? box.extents.w - cell.w : 0;
      voxels.mask |= ((left > 0 ? 1U : 0U) | (left > 1 ? 2U : 0U)) << 2U * i;
    }
    return voxels;
  }

  template <class Body>
  __device__ __forceinline__ static void march(Products& products, const uint2* tile, bool splits,
                                               int depth, const Body& body) {
    Values values;
    if (!Rounds) products.template next<Stretch::first>(tile, splits, values);
#pragma unroll 1
    for (int first = -lead; first < depth; first += Products::planes) {
      if (Rounds || first + Products::planes < depth) {
        products.template next<Stretch::middle>(tile, splits, values);
      } else {
        products.template next<Stretch::last>(tile, splits, values);
      }
      body(values, ThinPlanes{first, depth});
    }
  }

  /// `march(take)` passes the column's values to `take`.
  template <class March>
  __device__ __forceinline__ void end_column(const ThinRows& rows, const ThinVoxels& voxels,
                                             int depth, RowMoments& moments,
                                             const March& march) const {
    const auto into = [&](auto finisher) {
      march([&](Values& values, ThinPlanes planes) { finisher.take(values, planes); });
    };
    if constexpr (Kind == ThinEpilogue::quads || Kind == ThinEpilogue::voxels)
      into(ThinStore<Kind == ThinEpilogue::quads>(*this, rows, voxels, lead));
    if constexpr (Kind == ThinEpilogue::pool) into(ThinPool(*this, rows, voxels, lead));
    if constexpr (Kind == ThinEpilogue::channels) into(ThinChannelFold(*this, rows, voxels, lead));
    if constexpr (Kind == ThinEpilogue::moments) {
      const int count = __popc(voxels.mask) * depth;
      moments.count(count, count);
      march([&](Values& values, ThinPlanes planes) {
        moments.take_pivots(values, {voxels.mask, voxels.mask}, 4 * lead);
        moments.take(values, {voxels.mask, voxels.mask},
                     [&](int plane) { return planes.has(plane); });
      });
    }
  }
};

template <bool Rounds>
void launch_thin(const std::string& label, const Kokkos::Cuda& exec,
                 const ThinArguments& arguments) {
  const auto launch = [&]<int Eights, ThinEpilogue Kind>() {
    if (arguments.tiling.eights != Eights || arguments.epilogue != Kind) return;
    launch_teams<thin_teams(Eights, Rounds)>(label, exec, arguments.tiling.teams,
                                             ThinTiling::scratch_bytes,
                                             ThinKernel<Eights, Rounds, Kind>{arguments});
  };
  const auto with_each_epilogue = [&]<int Eights>() {
    launch.template operator()<Eights, ThinEpilogue::quads>();
    launch.template operator()<Eights, ThinEpilogue::voxels>();
    launch.template operator()<Eights, ThinEpilogue::moments>();
    launch.template operator()<Eights, ThinEpilogue::channels>();
    launch.template operator()<Eights, ThinEpilogue::pool>();
  };
  with_each_epilogue.template operator()<ThinTiling::kernel_eights[0]>();
  with_each_epilogue.template operator()<ThinTiling::kernel_eights[1]>();
  with_each_epilogue.template operator()<ThinTiling::kernel_eights[2]>();
}

}  // namespace voxfuse::detail::cuda
