// A weight's gradient on tensor cores. A team sums 32 output channels with up to 56 tiles over a
// part of the boxes, and each warp keeps a quarter of those tiles in registers:
//
//   totals[output channel][input channel of the tile] += outputs[voxel][output channel]
//                                                        * inputs[voxel + tap][input channel]
//
// Each lane gives the address of one voxel, so a tap is only an offset in the staged box.
#pragma once

#include "cuda/correlation/staging.hpp"
#include "cuda/ptx/instructions.hpp"
#include "kernel/team.hpp"

namespace voxfuse::detail::cuda {

struct MmaCorrelationArguments {
  MmaCorrelationTiling tiling;
  FactorSource outputs;
  FactorSource inputs;
  float* sums;
};

/// `Half` is the type of the pieces.
template <int Pieces, class Half = BFloat16>
struct MmaCorrelationKernel : MmaCorrelationArguments {
  using Tiling = MmaCorrelationTiling;
  static constexpr int octet = Tiling::octet;
  /// As [tile of the pair][16 output channels][entry].
  using PairSums = float[2][2][4];
  using Totals = PairSums[Tiling::warp_pairs];

  struct Scratch {
    int* tile_offsets;  ///< in bytes, from a voxel's cell in the first octet
    Octet* entries;
  };

  template <class Team>
  __device__ __forceinline__ void operator()(const Team& team) const {
    char* const memory = team_scratch<char>(team, tiling.scratch_bytes);
    const Scratch scratch{reinterpret_cast<int*>(memory),
                          reinterpret_cast<Octet*>(memory + Tiling::header_bytes)};
    const int rank = team.team_rank();
    const CorrelationShare share = tiling.share_of(team.league_rank());
    if (rank < Tiling::team_tiles) scratch.tile_offsets[rank] = tiling.tile_offset(share, rank);
    const int begin = tiling.first_box(share.part);
    const int end = tiling.first_box(share.part + 1);
#pragma unroll 1
    for (int box = begin; box < end;) {
      const bool is_first = box == begin;
      const int stop = box + lesser(end - box, Tiling::most_terms / tiling.chains);
      Totals totals = {};
#pragma unroll 1
      for (; box < stop; ++box) {
        const auto [sample, number] = tiling.sample_boxes(box);
        const Index3 origin = tiling.origin_of(number);
        stage(outputs, tiling.outputs, {sample, share.first_output, share.output_count}, origin,
              rank, scratch);
        stage(inputs, tiling.inputs, {sample, share.first_input, share.input_count}, origin, rank,
              scratch);
        M::barrier(team);
#pragma unroll 1
        for (int chain = 0; chain < tiling.chains; ++chain)
          multiply(scratch, origin, chain * Tiling::chain_voxels, rank, totals);
        M::barrier(team);
      }
      auto* const table = reinterpret_cast<float*>(scratch.entries);
      put_in_order(totals, rank, table);
      M::barrier(team);
      tiling.add_to_part(share, table, rank, gpu_team_size, is_first, sums);
      M::barrier(team);
    }
  }

  [[nodiscard]] __device__ __forceinline__ static int first_tile(int rank, int pair) {
    return 2 * (pair * team_warps + rank / warp_size);
  }

  __device__ __forceinline__ void stage(const FactorSource& source, const StagedFactor& factor,
                                        ChannelRange channels, Index3 origin, int rank,
                                        const Scratch& scratch) const {
    const auto stage_as = [&](auto tag) {
      FactorStager<Pieces, Stored<decltype(tag)>>{source, factor, channels}.run(
          rank, origin, scratch.entries, tiling.piece_entries);
    };
    if constexpr (Pieces == 1) {
      stage_as(std::type_identity<Half>{});
    } else {
      with_storage<float>(source.loader.tensor.storage, stage_as);
    }
  }

  /// Tensor cores truncate as they add, so each chain of 32 voxels starts from zero.
  __device__ __forceinline__ void multiply(const Scratch& scratch, Index3 origin, int first_voxel,
                                           int rank, Totals& totals) const {
    const int own_lane = rank % warp_size;
    const int piece_bytes = tiling.piece_entries * Tiling::entry_bytes;
    const auto address_of = [&](int entry) {
      return shared_address(scratch.entries) + entry * Tiling::entry_bytes;
    };
    Fragment left[Pieces][2][2];  // [piece][16 output channels][16 voxels]
#pragma unroll
    for (int i = 0; i < 4 * Pieces; ++i) {
      const int own_octet = lesser((i & 2) + own_lane / 8 % 2, tiling.outputs.octets - 1);
      const int voxel = first_voxel + i % 2 * 16 + own_lane / 16 * 8 + own_lane % 8;
      left[i / 4][i / 2 % 2][i % 2] = load_transposed_matrix(
          address_of(own_octet * tiling.outputs.pitch + voxel) + i / 4 * piece_bytes);
    }
    // A voxel that does not exist reads zeros at every tap, as its inputs may be NaN.
    const Index3 voxel = tiling.outputs.numbering.cell(first_voxel + own_lane);
    const Index3 all = outputs.loader.extents;
    const bool exists = voxel.d < lesser(tiling.box.d, all.d - origin.d) &&
                        voxel.h < all.h - origin.h && voxel.w < all.w - origin.w;
    const std::uint32_t cell = address_of(
        tiling.inputs.first + (exists ? tiling.inputs.number_of(voxel) : tiling.inputs.cells));
#pragma unroll
    for (int pair = 0; pair < Tiling::warp_pairs; ++pair) {
      if (first_tile(rank, pair) >= tiling.tile_count()) break;
      Fragment right[Pieces][2];  // [piece][tile], each of 32 voxels
#pragma unroll
      for (int i = 0; i < 2 * Pieces; ++i) {
        const int offset = scratch.tile_offsets[first_tile(rank, pair) + i % 2];
        right[i / 2][i % 2] =
            load_transposed_matrix(cell + (exists ? offset : 0) + i / 2 * piece_bytes);
      }
      add_products(left, right, totals[pair]);
    }
  }

  /// The smallest come first. Those below the last piece's own size are left out.
  __device__ __forceinline__ static void add_products(const Fragment (&left)[Pieces][2][2],
                                                      const Fragment (&right)[Pieces][2],
                                                      PairSums& totals) {
    PairSums chain = {};
#pragma unroll
    for (int order = Pieces - 1; order >= 0; --order) {
#pragma unroll
      for (int i = 0; i < 8 * (order + 1); ++i) {
        const int piece = i / 8;
        const int step = i / 4 % 2;
        const std::uint32_t* const pairs = right[order - piece][i % 2].pairs + 2 * step;
        const Fragment& rows = left[piece][i / 2 % 2][step];
        if constexpr (std::is_same_v<Half, Float16>) {
          mma(chain[i % 2][i / 2 % 2], rows, pairs[0], pairs[1]);
        } else {
          mma_bf16(chain[i % 2][i / 2 % 2], rows, pairs[0], pairs[1]);
        }
      }
    }
#pragma unroll
    for (int i = 0; i < 16; ++i) totals[i / 8][i / 4 % 2][i % 4] += chain[i / 8][i / 4 % 2][i % 4];
  }

  /// As [output channel][input channel][tap], so that the stores to memory are whole.
  __device__ __forceinline__ void put_in_order(const Totals& totals, int rank, float* table) const {
    const int taps = tiling.team_taps.divisor();
    const int pitch = tiling.columns() + 1;
#pragma unroll
    for (int nth = 0; nth < 2 * Tiling::warp_pairs; ++nth) {
      const int tile = first_tile(rank, nth / 2) + nth % 2;
      if (tile >= tiling.tile_count()) break;
      const auto [own_octet, tap] = tiling.team_taps(tile);
      float* const first =
          table + (rank % warp_size / 4 * pitch + (own_octet * octet + rank % 4 * 2) * taps + tap);
#pragma unroll
      for (int i = 0; i < 8; ++i)
        first[i / 2 * 8 * pitch + i % 2 * taps] = totals[nth / 2][nth % 2][i / 4][i % 4];
    }
  }
};

}  // namespace voxfuse::detail::cuda
