// Counts cycles of a multiprocessor. The factors are fitted to times from an H200, of several
// tilings for each layer in perf/cases.
#include "cuda/wgmma/cost.hpp"

#include <algorithm>
#include <cmath>

#include "kernel/machine.hpp"

namespace voxfuse::detail::cuda {
namespace {

/// What one team does.
struct TeamCounts {
  double blocks;
  double stages;
  double items;  ///< of one thread
  double steps;
  double slices;
};

TeamCounts count(const WgmmaTiling& tiling, const JobWork& work, bool is_sliced) {
  const double jobs = 1.0 * tiling.team_jobs * tiling.stack;
  const double blocks = jobs * tiling.job_blocks;
  const double stagings = is_sliced && tiling.slice_start == tiling.tile_start ? blocks : jobs;
  const double job_stages = std::ceil(work.lines / tiling.split_k / tiling.stage_lines);
  const double stages = stagings * job_stages;
  return {.blocks = blocks,
          .stages = stages,
          .items = stages * 2 * divide_up(tiling.tile_items, 2 * gpu_team_size),
          .steps = blocks * (work.terms / tiling.split_k / 2 + job_stages / 4),
          .slices = blocks * work.slices};
}

/// The instructions that one warp issues.
double instructions(const WgmmaTiling& tiling, const TeamCounts& team, const Demands& demands) {
  const WgmmaShape& shape = wgmma_shapes[tiling.shape];
  const bool has_lines = demands.whole_rows || demands.whole_channels;
  const bool is_sliced = has_lines || demands.pools();
  const double per_item = tiling.rows.narrow ? 108 : 63;
  const double per_eight_columns = (is_sliced ? 99 : 53) + (has_lines ? 250 : 0);
  return 210 + 41 * team.stages + per_item * team.items + (shape.rounds ? 15 : 45) * team.steps +
         team.blocks * (50 + per_eight_columns * shape.columns / 8) +
         (is_sliced ? 175 * team.slices : 0);
}

/// Short rows fetch and write parts of sectors.
double transfer_cycles(const WgmmaTiling& tiling, const TeamCounts& team, bool stores) {
  const Strips& strips = tiling.strips;
  const bool is_cut = strips.strips.divisor() > 1;
  const double weight_bytes = team.steps * (wgmma_shapes[tiling.shape].rounds ? 2048 : 4096);
  const bool weights_stay = weight_bytes / tiling.stack <= 40e3;  // in the first cache
  const double inputs =
      team.stages * tiling.tile_items * 32 * (1 + (is_cut ? 4.7 / strips.width : 0));
  const double outputs = stores ? team.slices * tiling.rows.slice_rows * strips.run_columns : 0;
  const double gaps = 0.83 * (1.0 * strips.step.w / strips.pair - 1);
  const bool has_whole_sectors = strips.width * strips.pair % 8 == 0 && strips.output.w % 8 == 0;
  const bool is_aligned = has_whole_sectors && strips.slice_grid.pitch.divisor() % 8 == 0;
  // Teams of many blocks drift apart, so the rest of a cut sector comes later.
  const double cut = tiling.job_blocks > 1 ? 50 : 16.8;
  const double cuts = is_cut && !has_whole_sectors ? cut / (strips.width * strips.pair) : 0;
  return (weight_bytes * (weights_stay ? 0.12 : 1) + inputs +
          outputs * 40 *
              (1 + gaps + cuts + (is_aligned ? 0 : 0.38 / (strips.pair * strips.pair)))) /
         125;
}

double seconds_of(const WgmmaTiling& tiling, const JobWork& work, const Demands& demands,
                  const Gpu& gpu, bool stores) {
  const WgmmaShape& shape = wgmma_shapes[tiling.shape];
  const TeamCounts team = count(tiling, work, !Demands{}.covers(demands));
  const double multiplying = team.steps * (shape.rounds ? 1 : 3) * shape.columns / 2;
  const double issuing = instructions(tiling, team, demands);
  // Latencies that a team with no others beside it waits out.
  constexpr double start_cycles = 4500;
  constexpr double stage_cycles = 2570;
  constexpr double block_cycles = 1150;
  const double alone = start_cycles + stage_cycles * team.stages + block_cycles * team.blocks +
                       1.6 * issuing + multiplying;

  const double waves = 1.0 * tiling.teams / gpu.multiprocessors;
  const double together = std::clamp(std::ceil(waves), 1.0, 1.0 * shape.teams);
  // The longest of these binds, and the others hide behind it only in part.
  const auto cube = [](double x) { return x * x * x; };
  const double round =
      std::cbrt(cube(together * (multiplying + issuing)) +
                cube(together * transfer_cycles(tiling, team, stores)) + cube(alone));
  const double rounds =
      waves <= together ? 1 : (std::ceil(waves / together) + waves / together) / 2;
  return rounds * round / Gpu::cycles_per_second;
}

}  // namespace

double pass_seconds(const WgmmaTiling& tiling, const JobWork& work, const Demands& demands,
                    const Gpu& gpu) {
  constexpr double adding_parts = 5e-6;
  // Teams of neighbouring planes that start together find each other's input in the cache.
  const double sharing = tiling.rows.fold > 1 ? 0.99 : 1;
  return sharing * seconds_of(tiling, work, demands, gpu, !demands.pools()) +
         (tiling.split_k > 1 ? adding_parts : 0);
}

double computing_seconds(const WgmmaTiling& tiling, const JobWork& work, const Demands& demands,
                         const Gpu& gpu) {
  return seconds_of(tiling, work, demands, gpu, false);
}

}  // namespace voxfuse::detail::cuda
