// A weight's gradient on Hopper. A team sums its share over every so many boxes:
//
//   producer ---> [slot][slot] --+--> consumer 0: products 0, 2 and half of 4
//                                +--> consumer 1: products 1, 3 and half of 4
//
// A product's rows are eight tiles of inputs, which each lane gathers into its registers. Its
// columns are the output channels of all banks, which stay in scratch.
#pragma once

#include "cuda/large_scratch.hpp"
#include "cuda/pipelined_correlation/producer.hpp"

namespace voxfuse::detail::cuda::pipelined_correlation {

inline constexpr int team_threads = (consumers + 1) * group_threads;

/// Within a step, that whose address the lane gives.
__device__ __forceinline__ Index3 voxel_of_lane(const Tiling& tiling) {
  return tiling.outputs.numbering.cell(lane() / 16 * 8 + lane() % 8);
}

template <int Units>
class Consumer {
  static constexpr int held = held_products(Units);
  using Totals = UnitSums<Units>[held];

 public:
  __device__ __forceinline__ Consumer(const Arguments& work, Header& header, int group)
      : work_(work), tiling_(work.tiling), header_(header), group_(group) {}

  __device__ __forceinline__ void run(int team) const {
    Totals totals = {};
    Turn turn;
    bool is_last = false;
#pragma unroll 1
    while (!is_last) {
      wait_for_phase(header_.full[turn.slot], turn.parity);
      add_stage(turn.slot, totals);
      is_last = (uniform(header_.stages[turn.slot].flags) & Stage::is_last) != 0;
      arrive(header_.empty[turn.slot]);
      turn.advance(tiling_.slots);
    }
    constexpr int threads = consumers * group_threads;
    auto* const table = reinterpret_cast<float*>(header_.cells());
    meet_at<threads>(among_consumers);
#pragma unroll 1
    for (int adds = 0; adds < 2; ++adds) {
      put_in_order(totals, adds != 0, table);
      meet_at<threads>(among_consumers);
    }
    tiling_.add_to_part(tiling_.share_of(team), table, own_rank(), threads, true, work_.sums);
  }

 private:
  /// Addresses in scratch of a stage's first pieces.
  struct Operands {
    std::uint32_t outputs;   ///< in entries
    std::uint32_t inputs;    ///< of the lane's tile and voxel, in the first step
    std::uint32_t existing;  ///< a bit for each step in which that voxel exists
  };

  /// A voxel that does not exist reads zeros at every tap, as its inputs may be NaN.
  [[nodiscard]] __device__ __forceinline__ std::uint32_t existing_steps(Index3 origin) const {
    const Index3 all = tiling_.voxels;
    const Index3 left{all.d - origin.d, all.h - origin.h, all.w - origin.w};
    if (left.d >= tiling_.box.d && left.h >= tiling_.box.h && left.w >= tiling_.box.w) return ~0U;
    const auto moved_by = [&](Index3 voxel, int power, int times) {
      const Index3 by = tiling_.shifts[power].voxels;
      return Index3{voxel.d + times * by.d, voxel.h + times * by.h, voxel.w + times * by.w};
    };
    std::uint32_t steps = 0;
#pragma unroll
    for (int i = 0; i < steps_at_once; ++i) {
      Index3 own = moved_by(moved_by(voxel_of_lane(tiling_), 0, i % 2), 1, i / 2);
#pragma unroll 1
      for (int step = i; step < tiling_.step_count; step += steps_at_once) {
        if (own.d < left.d && own.h < left.h && own.w < left.w) steps |= 1U << step;
        own = moved_by(own, 2, 1);
      }
    }
    return steps;
  }

  /// Likewise, the octets of columns whose output plane does not exist are dropped.
  [[nodiscard]] __device__ __forceinline__ std::uint32_t existing_columns(int plane) const {
    const int banks = tiling_.banks.divisor();
    const int begin = greater(banks - 1 - plane, 0) * tiling_.outputs.octets;
    const int end = lesser(greater(tiling_.voxels.d - plane, 0), banks) * tiling_.outputs.octets;
    return (1U << end) - 1 & ~0U << begin;
  }

  /// Each consumer takes half of its steps.
  [[nodiscard]] __device__ __forceinline__ bool is_shared(int nth) const {
    return consumers * nth + 1 == tiling_.products();
  }

  [[nodiscard]] __device__ __forceinline__ int first_tile(int nth) const {
    return (consumers * nth + (is_shared(nth) ? 0 : group_)) * product_tiles +
           own_rank() / warp_size % 4 * 2;
  }

  __device__ __forceinline__ void add_stage(int slot, Totals& totals) const {
    const Stage& stage = header_.stages[slot];
    const std::uint32_t start = shared_address(header_.slot(tiling_, slot));
    Operands from{held_operand_at(start), 0, existing_steps(stage.origin)};
    const int flags = uniform(stage.flags);
#pragma unroll 1
    for (int nth = 0; consumers * nth < tiling_.products(); ++nth) {
      from.inputs = start + header_.tile_offsets[first_tile(nth) + lane() / 8 % 2] +
                    header_.lane_offsets[lane()];
      const int middle = tiling_.step_count / (2 * steps_at_once) * steps_at_once;
      const int begin = is_shared(nth) && group_ == 1 ? middle : 0;
      const int stop = is_shared(nth) && group_ == 0 ? middle : tiling_.step_count;
#pragma unroll 1
      for (int order = 1; order >= 0; --order) {
        if ((flags >> order & 1) == 0) continue;
        const int longest = (flags & Stage::by_plane) != 0
                                ? steps_at_once
                                : (order == 1 ? most_steps : tiling_.chain_steps);
#pragma unroll 1
        for (int first = begin; first < stop; first += longest) {
          const int end = lesser(first + longest, stop);
          UnitSums<Units> chain;
          (flags & Stage::in_bfloat16) != 0 ? multiply<true>(from, first, end, order, chain)
                                            : multiply<false>(from, first, end, order, chain);
          const int plane = first / steps_at_once * tiling_.shifts[2].voxels.d;
          add_chain(chain, stage.factors[order],
                    (flags & Stage::by_plane) != 0
                        ? existing_columns(uniform(stage.origin.d) + plane)
                        : ~0U,
                    nth, totals);
        }
      }
    }
  }

  /// Sums the products of the pieces whose numbers add up to `order`. Scratch is slow to answer
  /// while tensor cores read it, so the rows are loaded two steps ahead.
  template <bool InBFloat16>
  __device__ __forceinline__ void multiply(const Operands& from, int first, int end, int order,
                                           UnitSums<Units>& chain) const {
    const auto& [one, two, round] = tiling_.shifts;
    const std::uint32_t zeros = uniform(static_cast<int>(shared_address(header_.zeros)));
    const int across = two.input_bytes - one.input_bytes;
    const int onwards = round.input_bytes - two.input_bytes - one.input_bytes;
    int adds = 0;
#pragma unroll 1
    for (int piece = 0; piece <= order; ++piece) {
      std::uint32_t inputs = from.inputs + piece * tiling_.piece_entries * Tiling::entry_bytes +
                             first / steps_at_once * round.input_bytes;
      std::uint32_t outputs = from.outputs + (order - piece) * tiling_.piece_entries +
                              first / steps_at_once * round.output_entries;
      std::uint32_t existing = from.existing << (most_steps - end) >> (most_steps - end + first);
      Fragment rows[steps_at_once];
      const auto load = [&, &one = one](int step) {
        rows[step % steps_at_once] =
            load_transposed_matrix(chosen(existing & 1U << step, inputs, zeros));
        inputs = opaque(static_cast<int>(inputs) +
                        (step % 2 == 0 ? one.input_bytes : (step % 4 == 1 ? across : onwards)));
      };
      load(0);
      load(1);
#pragma unroll 1
      for (int step = first; step < end; step += steps_at_once) {
#pragma unroll
        for (int i = 0; i < steps_at_once; ++i) {
          load(i + 2);
          begin_products();
          multiply_held<InBFloat16>(
              chain, rows[i], outputs + i / 2 * two.output_entries + i % 2 * one.output_entries,
              tiling_.outputs.pitch, adds);
          adds = 1;
          commit_products();
          wait_for_products<1>();
        }
        outputs += round.output_entries;
        existing >>= steps_at_once;
      }
    }
    wait_for_products();
    pin_units(chain);
  }

  __device__ __forceinline__ static void add_chain(const UnitSums<Units>& chain, float factor,
                                                   std::uint32_t columns, int nth, Totals& totals) {
#pragma unroll
    for (int product = 0; product < held; ++product) {
      if (product != nth) continue;
#pragma unroll
      for (int i = 0; i < 8 * Units; ++i) {
        float& total = totals[product][i / 8][i % 8];
        if ((columns >> i / 4 & 1U) != 0) total = fmaf(chain[i / 8][i % 8], factor, total);
      }
    }
  }

  __device__ __forceinline__ void put_in_order(const Totals& totals, bool adds,
                                               float* table) const {
    const int banks = tiling_.banks.divisor();
    const int taps = tiling_.team_taps.divisor();
    const int pitch = tiling_.columns() + 1;
#pragma unroll
    for (int i = 0; i < 2 * held; ++i) {
      const int tile = first_tile(i / 2) + i % 2;
      if (tile >= tiling_.tile_count() || adds != (is_shared(i / 2) && group_ == 1)) continue;
      const auto [own_octet, tap] = tiling_.team_taps(tile);
      float* const first = table + (lane() % 4 * 2 * pitch +
                                    (own_octet * Tiling::octet + lane() / 4) * banks * taps + tap);
      int bank = banks - 1;  // the first output plane meets the last tap
      int row = 0;
#pragma unroll
      for (int octet = 0; octet < 2 * Units; ++octet) {
        const float* const pair = totals[i / 2][octet / 2] + (octet % 2 * 4 + i % 2 * 2);
        if (bank >= 0) {
          float* const own = first + (row * Tiling::octet * pitch + bank * taps);
          own[0] = pair[0] + (adds ? own[0] : 0);
          own[pitch] = pair[1] + (adds ? own[pitch] : 0);
        }
        if (++row < tiling_.outputs.octets) continue;
        row = 0;
        --bank;
      }
    }
  }

  const Arguments& work_;
  const Tiling& tiling_;
  Header& header_;
  int group_;
};

template <int Units>
struct CorrelationKernel : Arguments {
  __device__ __forceinline__ void operator()(const CudaTeam& team) const {
    Header& header = *static_cast<Header*>(team.team_shmem().get_shmem(0));
    __builtin_assume(__isShared(&header));
    const int rank = team.team_rank();
    const CorrelationShare share = tiling.share_of(team.league_rank());
    if (rank < tiling.slots) {
      init_barrier(header.full[rank], group_threads / warp_size);
      init_barrier(header.empty[rank], consumers * group_threads / warp_size);
    }
    if (rank < 4) header.zeros[rank] = 0;
    if (rank < warp_size) {
      header.lane_offsets[rank] =
          (tiling.inputs.first + tiling.inputs.number_of(voxel_of_lane(tiling))) *
          Tiling::entry_bytes;
    }
    if (rank < tiling.products() * product_tiles)
      header.tile_offsets[rank] = tiling.tile_offset(share, rank);
    if (rank == team_threads - 1) {
      header.first_box = share.part;
      header.first_channels[0] = share.first_output;
      header.first_channels[1] = share.first_input;
      header.channel_counts[0] = share.output_count;
      header.channel_counts[1] = share.input_count;
    }
    Stager(*this, 0, header).locate(rank, team_threads, nullptr);
    Stager(*this, 1, header).locate(rank, team_threads, nullptr);
    __syncthreads();
    const int group = uniform(rank / group_threads);
    if (group < consumers) {
      claim_registers<216>();
      Consumer<Units>(*this, header, group).run(team.league_rank());
    } else {
      give_up_registers<72>();
      Producer(*this, header).run();
    }
  }
};

}  // namespace voxfuse::detail::cuda::pipelined_correlation
