// Counts the cycles of each part of a multiprocessor. The rates are fitted to 2,600 timed tilings
// of 125 layers on an H200, which they match to 11% (root mean square).
#include "cuda/pipelined/cost.hpp"

#include <algorithm>
#include <cmath>

#include "cuda/pipelined/chains.hpp"
#include "engines/boxing.hpp"
#include "kernel/storage.hpp"

namespace voxfuse::detail::cuda::pipelined {
namespace {

/// In steps, as moments lose accuracy over very long ones.
constexpr double longest_run = 512;

/// What one step along d takes.
struct StepWork {
  double stages = 0;
  double chains = 0;
  double steps = 0;
  double step_columns = 0;
};

StepWork work_of(const Tiling& tiling, const Pattern& pattern, int channels) {
  const int lines = divide_up(channels, line_channels);
  StepWork work;
  const auto add = [&](double stages, int stage_lines) {
    for (const std::vector<TermGroup>& groups : pattern.planes) {
      const int steps = step_count(groups, stage_lines);
      work.stages += stages;
      work.chains += stages * divide_up(steps, tiling.chain_steps);
      work.steps += stages * steps;
      work.step_columns += stages * steps * tiling.kernel().columns_for(groups.back().live);
    }
  };
  const int whole_stages = lines / tiling.stage_lines;
  add(whole_stages, tiling.stage_lines);
  if (lines % tiling.stage_lines > 0) add(1, lines % tiling.stage_lines);
  return work;
}

/// Of parts that work side by side: the slowest binds, and the others hide behind it only in part.
template <class... Cycles>
double overlapped(Cycles... cycles) {
  return std::sqrt(std::sqrt(((cycles * cycles * cycles * cycles) + ...)));
}

/// Of a stage whose converter loads for itself.
double loading_cycles(const Problem& problem, const Tiling& tiling) {
  constexpr double per_stage = 1700;
  constexpr double per_cache_line = 0.58;
  constexpr double per_round = 200;
  constexpr double per_round_of_halves = 140;
  constexpr double loading_singly = 220;
  const double round =
      (problem.input.storage == Storage::float16 ? per_round_of_halves : per_round) +
      (tiling.has_channels_last && problem.geometry.in_channels % 4 == 0 ? 0 : loading_singly);
  const double lines = tiling.has_channels_last ? tiling.tile.positions * per_cache_line : 0;
  return per_stage + tiling.rounds * round + lines;
}

/// Of one that comes in a box, and whose rounds take so long.
double copying_cycles(const Tiling& tiling, double converting) {
  constexpr double per_stage = 1600;
  constexpr double per_row = 1.1;
  constexpr double per_byte = 0.034;
  constexpr double per_batch = 150;
  constexpr double reading_singly = 340;
  const Box& box = tiling.box;
  const int row_bytes = box.voxel_bytes * (tiling.has_channels_last ? 1 : box.extents.w);
  const double copying = box.bytes * (per_byte + per_row / row_bytes);
  return per_stage + copying + converting +
         divide_up(tiling.rounds, most_batch_rounds) *
             (per_batch + (tiling.has_channels_last ? 0 : reading_singly));
}

/// Of all converters together.
double staging_cycles(const Problem& problem, const Tiling& tiling, const StepWork& work) {
  constexpr double splitting = 130;
  constexpr double prologue = 100;
  const double converting =
      tiling.rounds * ((tiling.splits ? splitting : 0) + (problem.has_prologue ? prologue : 0));
  const double stage = tiling.box.bytes > 0 ? copying_cycles(tiling, converting)
                                            : loading_cycles(problem, tiling) + converting;
  return work.stages * stage / tiling.kernel().converters();
}

/// With an epilogue of so many cycles.
double consuming_cycles(const Tiling& tiling, const StepWork& work, double epilogue) {
  constexpr double columns_per_cycle = 2;
  constexpr double scratch_bytes_per_cycle = 128;
  constexpr double fetched_bytes_per_cycle = 36;
  constexpr double fetch_latency = 730;
  constexpr double per_chain = 260;
  constexpr double per_wait = 410;
  constexpr double per_added_column = 0.85;
  constexpr double column_bytes = 2 * line_entry_bytes;
  const KernelShape& shape = tiling.kernel();
  const double products = shape.consumers * shape.patches * (tiling.splits ? 3 : 1);
  const double multiplying = products * work.step_columns / columns_per_cycle;
  const double reading = products * (patch_cells * work.steps + work.step_columns) * column_bytes /
                         scratch_bytes_per_cycle;
  const bool streams = work.chains > tiling.weight_slots;
  const double weight_bytes = streams ? work.step_columns * column_bytes * tiling.parts() : 0;
  constexpr double per_value_in_packets = 0.045;
  constexpr double per_single_value = 0.11;
  const double per_staged_value =
      tiling.has_channels_last ? per_value_in_packets : per_single_value;
  const double writing =
      weight_bytes / scratch_bytes_per_cycle +
      work.stages * tiling.tile.positions * tiling.stage_channels() * per_staged_value;
  const double one_consumer =
      std::max(multiplying, reading) / shape.consumers +
      work.chains * (per_chain + shape.patches * tiling.parts() *
                                     (per_wait + per_added_column * shape.columns));
  const double fetching = weight_bytes / fetched_bytes_per_cycle +
                          (streams ? work.chains * fetch_latency / (tiling.weight_slots - 1) : 0);
  // Consumers keep in step, so only their last products hide another's epilogue.
  constexpr double hiding = 1.5;
  constexpr double crowding = 1.1;
  const double turn = multiplying / (shape.consumers * shape.patches * std::max(work.chains, 1.0));
  const double own = epilogue * (shape.consumers > 2 ? crowding : 1);
  const double hidden = std::min(hiding * turn * (shape.consumers - 1), own);
  return overlapped(std::max(multiplying, reading + writing), one_consumer + hidden, fetching) +
         own - hidden;
}

bool has_whole_sectors(const Geometry& geometry) { return geometry.output().w % 8 == 0; }

/// Whether rows run on through the halo, so that a warp's stores start anywhere.
bool runs_on(const Tile& tile) {
  return tile.group_stride == 8 && tile.grid.pitch.divisor() % 8 != 0;
}

double epilogue_cycles(const Problem& problem, const Tiling& tiling) {
  constexpr double per_step = 270;
  constexpr double per_unit = 310;  // of one patch
  constexpr double storing_singly = 61;
  constexpr double storing_askew = 110;
  constexpr double storing_run_on = 340;
  const Geometry& geometry = problem.geometry;
  double storing = storing_singly + (!has_whole_sectors(geometry) ? storing_askew
                                     : runs_on(tiling.tile)       ? storing_run_on
                                                                  : 0);
  storing *= 1.0 * std::min(geometry.out_channels, unit_channels) / unit_channels *
             stored_bytes<float>(problem.input) / sizeof(float);
  return per_step +
         tiling.block_units * tiling.kernel().patches *
             (per_unit +
              (problem.stores_channels_last && geometry.out_channels % 4 == 0 ? 0 : storing));
}

/// `computing`, and the time that short rows lose in parts of sectors, as `joint_seconds` adds it.
double with_lost_traffic(const Problem& problem, const Gpu& gpu, const Tile& tile,
                         double computing) {
  constexpr double lost_in_a_row = 2.8;  // voxels
  constexpr double lost_in_a_row_askew = 31;
  const Geometry& geometry = problem.geometry;
  if (problem.stores_channels_last || tile.strips.divisor() == 1) return computing;
  const double values = 1.0 * geometry.samples * geometry.groups *
                        (geometry.in_channels * static_cast<double>(geometry.input().volume()) +
                         geometry.out_channels * static_cast<double>(geometry.output().volume()));
  const double least = values * stored_bytes<float>(problem.input) / gpu.bytes_per_second;
  const double row = 1.0 * tile.width * geometry.output_step().w * geometry.input_step().w;
  const double all =
      least * (1 + (has_whole_sectors(geometry) ? lost_in_a_row : lost_in_a_row_askew) / row);
  return std::cbrt(computing * computing * computing + all * all * all - least * least * least);
}

/// Shares the multiprocessors among the patterns, by the cycles of their steps.
class Scheduler {
 public:
  Scheduler(const Problem& problem, const Gpu& gpu, const Tiling& tiling)
      : tiling_(tiling),
        multiprocessors_(gpu.multiprocessors),
        copies_(1.0 * problem.geometry.groups * tiling.split_k),
        tiles_(1.0 * problem.geometry.samples * tiling.tile.strips.divisor() *
               tiling.tile.strip_tiles.divisor()),
        steps_(divide_up(cells_of(problem.geometry.output(), problem.geometry.output_step()).d,
                         tiling.tile.planes)),
        epilogue_(epilogue_cycles(problem, tiling)) {
    // With one slot and no box, a converter waits for this share of the consumers' work.
    constexpr double slot_taken = 0.22;
    const int channels = std::min(tiling.part_channels, problem.geometry.in_channels);
    for (const Pattern& pattern : tiling.columns->patterns) {
      const StepWork work = work_of(tiling, pattern, channels);
      const double consuming = consuming_cycles(tiling, work, epilogue_);
      const double waiting =
          tiling.tile_slots == 1 && tiling.box.bytes == 0 ? slot_taken * consuming : 0;
      cycles_.push_back(overlapped(consuming, staging_cycles(problem, tiling, work) + waiting));
      all_cycles_ += copies_ * pattern.blocks * cycles_.back();
    }
  }

  [[nodiscard]] int steps() const { return steps_; }
  [[nodiscard]] double tiles() const { return tiles_; }
  [[nodiscard]] double least_cycles() const {
    return start_cycles + tiles_ * steps_ * all_cycles_ / multiprocessors_;
  }

  /// For each block of a pattern.
  [[nodiscard]] double teams_of(std::size_t pattern) const {
    return std::max(std::floor(multiprocessors_ * cycles_[pattern] / all_cycles_ + 1e-6), 1.0);
  }

  [[nodiscard]] double cycles_with(int run_steps) const {
    constexpr double per_item = 3400;
    constexpr double exposed = 0.25;  // of the epilogue, which steps that only fill banks lack
    const double items = tiles_ * divide_up(steps_, run_steps);
    double longest = 0;
    double teams = 0;
    for (std::size_t index = 0; index < cycles_.size(); ++index) {
      const double item = per_item + run_steps * cycles_[index] +
                          (tiling_.banks - 1) * (cycles_[index] - exposed * epilogue_);
      longest = std::max(longest, std::ceil(items / teams_of(index)) * item);
      teams += copies_ * tiling_.columns->patterns[index].blocks * std::min(teams_of(index), items);
    }
    return (start_cycles + longest) * std::ceil(teams / multiprocessors_);
  }

 private:
  /// Beyond `launch_seconds`.
  static constexpr double start_cycles = 11000;

  const Tiling& tiling_;
  int multiprocessors_;
  double copies_;
  double tiles_;
  int steps_;
  double epilogue_;
  std::vector<double> cycles_;
  double all_cycles_ = 0;
};

/// In whole windows of so many steps.
int best_run(const Scheduler& scheduler, int window) {
  constexpr int most_rounds = 24;
  int best = window;
  double least = scheduler.cycles_with(window);
  for (int rounds = 1, length = 0; rounds <= most_rounds && length != window; ++rounds) {
    const double runs = std::max(
        std::floor(rounds * scheduler.teams_of(0) / std::max(scheduler.tiles(), 1.0)), 1.0);
    const auto most = static_cast<int>(std::min(std::ceil(scheduler.steps() / runs), longest_run));
    length = round_up(even_part(scheduler.steps(), most, 1), window);
    const double cycles = scheduler.cycles_with(length);
    if (cycles < least) best = length;
    least = std::min(least, cycles);
  }
  return best;
}

}  // namespace

int chain_count(const Tiling& tiling, const Pattern& pattern, int channels) {
  return static_cast<int>(work_of(tiling, pattern, channels).chains);
}

bool schedule(const Problem& problem, const Gpu& gpu, Tiling& tiling, double most_seconds) {
  const Scheduler scheduler(problem, gpu, tiling);
  if (scheduler.tiles() * scheduler.steps() > static_cast<double>(max_extent) ||
      scheduler.least_cycles() > most_seconds * Gpu::cycles_per_second) {
    return false;
  }
  Tile& tile = tiling.tile;
  const int run_steps = tile.planes == 1 ? best_run(scheduler, problem.demands.window.d) : 1;
  tiling.seconds = with_lost_traffic(problem, gpu, tile,
                                     scheduler.cycles_with(run_steps) / Gpu::cycles_per_second);
  if (tiling.seconds >= most_seconds) return false;
  tile.divide_into_runs(scheduler.steps(), run_steps);
  tiling.items = problem.geometry.samples * tile.sample_items();
  tiling.teams.clear();
  for (std::size_t index = 0; index < tiling.columns->patterns.size(); ++index)
    tiling.teams.push_back(std::min(static_cast<int>(scheduler.teams_of(index)), tiling.items));
  const auto [fewest, most] = std::ranges::minmax(tiling.teams);
  const bool carries_moments =
      fewest == most && most > 0 && most < tile.sample_items() &&
      1.0 * divide_up(tile.sample_items(), most) * run_steps <= longest_run;
  tiling.moment_slots = Divider(carries_moments ? most : tile.sample_items());
  return true;
}

double pass_seconds(const Tiling& tiling, const Epilogue& epilogue) {
  // For one unit of one patch.
  constexpr double moments = 230;
  constexpr double per_function =
      150;  // beyond that of any engine, as few warps hide its latencies
  constexpr double pooling = 600;
  constexpr double other_operands = 340;
  const double cycles = (epilogue.across == Across::voxels ? moments : 0) +
                        epilogue.functions * per_function + (epilogue.windows ? pooling : 0) +
                        (epilogue.steps_by_channel ? 0 : other_operands);
  const double steps =
      1.0 * divide_up(tiling.items, std::max(tiling.teams.front(), 1)) * tiling.tile.run_steps;
  return tiling.seconds +
         steps * tiling.block_units * tiling.kernel().patches * cycles / Gpu::cycles_per_second;
}

}  // namespace voxfuse::detail::cuda::pipelined
