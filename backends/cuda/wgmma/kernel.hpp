// One team, a warpgroup, computes blocks of 64 rows (see jobs.hpp) for one run of cells (see
// strips.hpp). It goes on through the planes of a pool window. A stage's tile, in items of 16
// bytes:
//
//               position ->
//   hi, line 0   [ c c c c c c c c c c | halo ]      wgmma's B operand for a term is a line from a
//   hi, line 1   [ c c c c c c c c c c | halo ]      shifted start. Weights are the A operand, read
//   lo, line 0   [ c c c c c c c c c c | halo ]      from memory straight into registers.
//   lo, line 1   [ c c c c c c c c c c | halo ]
#pragma once

#include <cstdint>

#include "cuda/wgmma/direct.hpp"
#include "cuda/wgmma/products.hpp"
#include "cuda/wgmma/sliced.hpp"
#include "cuda/wgmma/stepped.hpp"
#include "cuda/wgmma/whole.hpp"

namespace voxfuse::detail::cuda {

/// Each epilogue has its own kernel, so that it costs the others no registers.
template <int Shape, int Pair, WgmmaEpilogue Kind>
struct WgmmaKernel : WgmmaArguments {
  static constexpr WgmmaShape shape = wgmma_shapes[Shape];
  static constexpr int step_fragments = WgmmaTables::step_fragments(shape.rounds);
  using Sums = WarpgroupSums<shape.columns>;
  using Staged = StagedValues<Shape>;
  using Leading = ProductChain<Shape, false>;
  using FirstChain = ProductChain<Shape, !shape.rounds>;

  template <class Team>
  __device__ __forceinline__ void operator()(const Team& team) const {
    const TeamWork work{team_scratch<char>(team, tiling.tile_end), team.team_rank()};
    __builtin_assume(__isShared(work.scratch));
    const WorkPlace first = place_of(team.league_rank());
    copy_header(*this, work, first.job);
    if (work.lane() == 0) work.place() = first;
    __syncwarp();
    locate_positions(*this, work);
    if constexpr (Kind != WgmmaEpilogue::sliced) locate_columns<shape.columns, Pair>(*this, work);
#pragma unroll 1
    while (true) {
      locate_slots(*this, work);
      M::barrier(team);
      if (!shape.one_stage && tiling.split_k > 1) prefetch_weights(work);
      if constexpr (shape.one_stage) {
        run_blocks(team, work);
      } else {
        run_stages(team, work);
      }
      if (tiling.team_jobs * tiling.stack == 1) return;
      M::barrier(team);
      if (!move_on(work)) return;
      if (tiling.team_jobs > 1) copy_header(*this, work, work.place().job);
    }
  }

  [[nodiscard]] __device__ __forceinline__ WorkPlace place_of(int number) const {
    const Strips& strips = tiling.strips;
    const int job = tiling.job_teams.peel(number) * tiling.team_jobs;
    int stack = tiling.stacks_first ? tiling.stacks.peel(number) : 0;
    const int strip = strips.strips.peel(number);
    const int run = strips.runs.peel(number);
    if (!tiling.stacks_first) stack = tiling.stacks.peel(number);
    const int group = tiling.groups.peel(number);
    const int plane = stack * tiling.stack;
    return {number,
            group,
            plane,
            min(plane + tiling.stack, strips.planes()),
            strips.start(plane, run, strip),
            job,
            job};
  }

  /// To the next job, or the first of the next plane. False if there is none.
  __device__ __forceinline__ bool move_on(const TeamWork& work) const {
    WorkPlace place = work.place();
    if (++place.job == place.first_job + tiling.team_jobs) {
      place.job = place.first_job;
      place.start.origin.d = ++place.plane;
      place.start.number += tiling.strips.runs.divisor() * tiling.strips.strips.divisor();
    }
    __syncwarp();
    if (work.lane() == 0) work.place() = place;
    __syncwarp();
    return uniform(place.end_plane - place.plane) > 0;
  }

  /// Under split-K each team has weights of its own, and too few steps to hide their loads.
  __device__ __forceinline__ void prefetch_weights(const TeamWork& work) const {
    const StageEntry first = work.stage(0);
    const StageEntry last = work.stage(tiling.stages - 1);
    const Fragment* const start = steps_of(work, first).fragments - work.thread;
    constexpr int line_fragments = 128 / sizeof(Fragment);
    const int count = (last.first_step + last.steps - first.first_step) * step_fragments;
#pragma unroll 1
    for (int i = work.thread * line_fragments; i < count; i += gpu_team_size * line_fragments)
      prefetch(start + i);
  }

  /// A job of one stage.
  template <class Team>
  __device__ __forceinline__ void run_blocks(const Team& team, const TeamWork& outer) const {
    TileScale scale{};
#pragma unroll 1
    for (int block = 0; block < tiling.job_blocks; ++block) {
      const TeamWork work = outer.renewed();
      // The epilogue may reuse the tile's scratch, and the tile is then staged again.
      if (block == 0 ||
          (Kind == WgmmaEpilogue::sliced && tiling.slice_start == tiling.tile_start)) {
        const WrittenTile tile = Staged(*this, work, 0).write([&](Magnitudes own) {
          return team_scale(team, own, work.by_warp(), allowed(work));
        });
        scale = tile.wait();
      }
      Sums sums;
      const RowTerms terms = multiply_block(sums, work, block, scale);
      end_block(team, sums, outer, block, terms);
    }
  }

  __device__ __forceinline__ RowTerms multiply_block(Sums& sums, const TeamWork& work, int block,
                                                     TileScale scale) const {
    const StageEntry stage = work.stage(block);
    const bool multiplies = scale.splits() && stage.steps > 0;
    const bool has_rest =
        !multiplies || stage.whole_steps > 0 || (!shape.rounds && stage.chain < stage.steps);
    RowTerms terms;
    // If the fast path fell through into the slow one, ptxas would make all products serial.
    if (shape.rounds ? multiplies : !has_rest) {
      terms = multiply_chain(sums, work, block, [&] { return steps_of(work, work.stage(block)); });
    } else {
      clear(sums);
      terms = row_terms(*this, work, block);
    }
    if (has_rest) add_to_block(sums, work, rest_of(work, block, 0, scale));
    for (float& row : terms.scales) row = scale.splits() ? row * scale.inverse : 1;
    return terms;
  }

  /// `steps()` finds the chain's steps anew each time, which spares registers.
  template <class Steps>
  __device__ __forceinline__ RowTerms multiply_chain(Sums& sums, const TeamWork& work, int block,
                                                     const Steps& steps) const {
    // Corrections come first: while the sums are small, the tensor cores' truncation costs nothing.
    FirstChain first(steps());
    RowTerms terms;
    if constexpr (shape.rounds) terms = row_terms(*this, work, block);
    first.template multiply<false>(sums, tile_of(work), tiling.tile_items);
    if constexpr (!shape.rounds) {
      Leading leading(steps());
      terms = row_terms(*this, work, block);
      update_in_place(sums, [](float x, int) { return x * lo_factor; });
      leading.template multiply<true>(sums, tile_of(work), 0);
    }
    return terms;
  }

  /// The steps that are multiplied in float32, not on the tensor cores.
  [[nodiscard]] __device__ __forceinline__ static WholeRange rest_of(const TeamWork& work,
                                                                     int block, int stage,
                                                                     TileScale scale) {
    const StageEntry entry = work.stage(block + stage);
    return {block, stage, scale.splits() ? entry.steps : 0, entry.steps + entry.whole_steps, scale};
  }

  /// Adds the float32 steps. In `fp32` it also runs the tensor cores' steps, in short chains.
  __device__ __forceinline__ void add_to_block(Sums& sums, const TeamWork& work,
                                               const WholeRange& range) const {
    if constexpr (shape.rounds) {
      multiply_whole<step_fragments>(sums, *this, work, range);
    } else {
      // Four teams leave no registers for a second set of sums, so this one is in local memory.
      volatile float totals[2][shape.columns / 4];
#pragma unroll
      for (int i = 0; i < shape.columns / 2; ++i) totals[i % 2][i / 2] = 0;
#pragma unroll 1
      for (int start = 0; start < range.first; start += work.stage(range.block).chain) {
        multiply_chain(sums, work, range.block, [&] {
          const StageEntry stage = work.stage(range.block);
          const StepRange all = steps_of(work, stage);
          return StepRange{all.fragments + start * step_fragments, all.words + start,
                           lesser<int>(stage.chain, stage.steps - start)};
        });
#pragma unroll
        for (int i = 0; i < shape.columns / 2; ++i)
          totals[i % 2][i / 2] = totals[i % 2][i / 2] + sums[i % 2][i / 2];
      }
      add_whole_chains<step_fragments>(totals, *this, work, range);
#pragma unroll
      for (int i = 0; i < shape.columns / 2; ++i) sums[i % 2][i / 2] = totals[i % 2][i / 2];
    }
  }

  /// A job of one block.
  template <class Team>
  __device__ __forceinline__ void run_stages(const Team& team, const TeamWork& outer) const {
    Sums totals = {};
    RunningScale running;
    const int stages = uniform(outer.job().stages);
#pragma unroll 1
    for (int index = 0; index < stages; ++index) {
      const TeamWork work = outer.renewed();
      if (is_padding(work, index)) continue;
      if constexpr (shape.rounds) {
        add_rounded(team, totals, work, index, running);
      } else {
        add_split(team, totals, work, index);
      }
    }
    RowTerms terms = row_terms(*this, outer.renewed(), 0);
    for (float& row : terms.scales) row = running.inverse() != 0 ? row * running.inverse() : 1;
    end_block(team, totals, outer, 0, terms);
  }

  [[nodiscard]] __device__ __forceinline__ bool is_padding(const TeamWork& work, int stage) const {
    const int line = stage * tiling.stage_lines + min(work.lane(), tiling.stage_lines - 1);
    return __all_sync(~0U, work.at<SlotSource>(tiling.sources_start)[line].stride < 0);
  }

  /// The tensor cores keep the totals, in the unit of the largest tile so far.
  template <class Team>
  __device__ __forceinline__ void add_rounded(const Team& team, Sums& totals, const TeamWork& work,
                                              int index, RunningScale& running) const {
    const float before = running.inverse();
    // The barrier in here also tells that every warp is done with the last tile.
    const WrittenTile tile = Staged(*this, work, index).write([&](Magnitudes own) {
      return running.next(team_exponents(team, own, work.by_warp()), allowed(work));
    });
    const StageEntry stage = work.stage(index);
    Leading chain(steps_of(work, stage));
    const TileScale scale = tile.wait();
    if (!scale.splits()) running.give_up();
    if (before != 0 && scale.inverse != before) {
      const float2 by =
          scale.splits() ? float2{scale.factor, scale.factor} : row_scales(*this, work, 0);
      update_in_place(totals,
                      [&](float x, int half) { return x * ((half == 0 ? by.x : by.y) * before); });
    }
    if (scale.splits() && stage.steps > 0) chain.template multiply<true>(totals, tile_of(work), 0);
    const WholeRange rest = rest_of(work, 0, index, scale);
    if (rest.first < rest.end) multiply_whole<step_fragments>(totals, *this, work, rest);
  }

  template <class Team>
  __device__ __forceinline__ void add_split(const Team& team, Sums& totals, const TeamWork& work,
                                            int index) const {
    const float2 scales = row_scales(*this, work, 0);
    StageEntry stage;
    ShortChains<Shape> chains;
    const WrittenTile tile = Staged(*this, work, index)
                                 .template write<shape.batch>(
                                     [&](Magnitudes own) {
                                       return team_scale(team, own, work.by_warp(), allowed(work));
                                     },
                                     [&] {
                                       stage = work.stage(index);
                                       chains = ShortChains<Shape>(steps_of(work, stage),
                                                                   stage.chain, stage.long_chains);
                                     });
    const TileScale scale = tile.wait();
    if (scale.splits()) {
      chains.add_to(totals, tile_of(work), tiling.tile_items,
                    {scales.x * scale.inverse, scales.y * scale.inverse});
    }
    if (scale.splits() && stage.whole_steps == 0) return;
    WholeRange rest = rest_of(work, 0, index, scale);
    rest.scale = {};  // these totals have no scale
    add_whole_chains<step_fragments>(totals, *this, work, rest);
  }

  template <class Team>
  __device__ __forceinline__ void end_block(const Team& team, Sums& sums, const TeamWork& outer,
                                            int block, const RowTerms& terms) const {
    const TeamWork work = outer.renewed();
    run_on_sums<Kind == WgmmaEpilogue::direct && shape.one_stage>(sums, *this, work, block, terms);
    if constexpr (Kind != WgmmaEpilogue::sliced) {
      const WarpRows rows = read_whole(rows_of(*this, work, block)[work.warp()]);
      const WarpPieces<shape.columns, Pair> warp(*this, work, rows, sample_of(work));
      if constexpr (Kind == WgmmaEpilogue::stepped) LaterSteps<shape.columns, Pair>(warp).run(sums);
      DirectEpilogue<shape.columns, Pair>(warp).finish(sums);
    } else {
      SlicedEpilogue<Shape, Pair>(*this, work)
          .finish(team, sums, rows_of(*this, work, block), sample_of(work));
    }
  }

  [[nodiscard]] __device__ __forceinline__ int sample_of(const TeamWork& work) const {
    return work.place().sample * tiling.split_k + work.job().split;
  }

  [[nodiscard]] __device__ __forceinline__ static ExponentRange allowed(const TeamWork& work) {
    return {uniform(work.job().allowed.lowest), uniform(work.job().allowed.highest)};
  }

  [[nodiscard]] __device__ __forceinline__ std::uint32_t tile_of(const TeamWork& work) const {
    return shared_address(work.at<char>(tiling.tile_start)) / 16;
  }

  [[nodiscard]] __device__ __forceinline__ StepRange steps_of(const TeamWork& work,
                                                              const StageEntry& stage) const {
    const std::int64_t step =
        stride_times(work.place().group, tables.group_steps) + stage.first_step;
    return {tables.fragments + (step * step_fragments + work.thread),
            work.at<const std::uint32_t>(tiling.terms_start) + stage.first_word, stage.steps};
  }

  __device__ __forceinline__ static void clear(Sums& sums) {
    update_each(sums, [](float, int) { return 0.0F; });
  }
};

template <int Shape, int Pair>
void launch_with_epilogue(const std::string& label, const Kokkos::Cuda& exec,
                          const WgmmaArguments& arguments) {
  const WgmmaTiling& tiling = arguments.tiling;
  constexpr int teams = wgmma_shapes[Shape].teams;
  if (arguments.epilogue == WgmmaEpilogue::direct) {
    launch_teams<teams>(label, exec, tiling.teams, tiling.direct_bytes,
                        WgmmaKernel<Shape, Pair, WgmmaEpilogue::direct>{arguments});
  } else if (arguments.epilogue == WgmmaEpilogue::stepped) {
    // The sums stay alive beside the steps, which needs more registers than four teams leave.
    launch_teams<lesser(teams, 3)>(label, exec, tiling.teams, tiling.direct_bytes,
                                   WgmmaKernel<Shape, Pair, WgmmaEpilogue::stepped>{arguments});
  } else {
    launch_teams<teams>(label, exec, tiling.teams, tiling.sliced_bytes,
                        WgmmaKernel<Shape, Pair, WgmmaEpilogue::sliced>{arguments});
  }
}

template <int Shape>
void launch_wgmma(const std::string& label, const Kokkos::Cuda& exec,
                  const WgmmaArguments& arguments) {
  if (arguments.tiling.rows.pair == 1)
    return launch_with_epilogue<Shape, 1>(label, exec, arguments);
  launch_with_epilogue<Shape, 2>(label, exec, arguments);
}

}  // namespace voxfuse::detail::cuda
