#include "cuda/wgmma/tiling.hpp"

#include <algorithm>
#include <numeric>

#include "cuda/wgmma/cost.hpp"
#include "cuda/wgmma/scratch.hpp"
#include "kernel/machine.hpp"

namespace voxfuse::detail::cuda {
namespace {

using Tiling = WgmmaTiling;

/// How blocks are dealt to jobs and teams, and what that asks of them.
struct JobPlan {
  int blocks;
  int job_blocks;
  int team_jobs;
  int most_lines = 0;
  int most_terms = 0;  ///< of a block
  int most_line_terms = 0;
  JobWork mean{};
};

class WgmmaSearch {
 public:
  WgmmaSearch(const Problem& problem, const Gpu& gpu)
      : problem_(problem), geometry_(problem.geometry), gpu_(gpu) {}

  std::optional<Tiling> best() && {
    for (int fold = 1; fold <= block_rows / warp_rows; ++fold) {
      const Cells cells(geometry_, fold);
      if (fold > 1 && cells.d.step - cells.d.step / fold >= geometry_.output().d) break;
      for (const int pair : {1, 2}) {
        if (pair == 2 && cells.w.step != 2) break;
        for (int rows = warp_rows; rows * fold <= block_rows; rows *= 2) {
          for (int parts = 1; parts <= 2 && parts * rows <= block_rows; ++parts) {
            try_rows(cells, {fold, pair, rows, parts, false, false});
          }
        }
      }
    }
    return best_;
  }

 private:
  void try_rows(const Cells& cells, RowChoice rows) {
    constexpr int most_narrow_slots = 16 * line_slots;
    const Demands& demands = problem_.demands;
    const int channels = geometry_.out_channels;
    const int chunk = rows.block_parts * rows.slice_channels();
    if (demands.whole_channels && (rows.slice_channels() < channels || geometry_.groups > 1))
      return;
    if (chunk >= 2 * channels && chunk > warp_rows / rows.pair) return;

    for (const bool narrow : {false, true}) {
      rows.narrow = narrow;
      const bool suits =
          narrow ? geometry_.in_channels % line_slots != 0 &&
                       geometry_.in_channels * std::ssize(cells.d.offsets) <= most_narrow_slots
                 : geometry_.in_channels >= line_slots;
      if (!suits) continue;
      rows.fills_block = !demands.pools();
      try_jobs(cells, rows, false);
      rows.fills_block = false;
      try_jobs(cells, rows, true);
    }
  }

  /// With `shares_tile`, a job takes the blocks of a chunk of channels, or all blocks.
  void try_jobs(const Cells& cells, const RowChoice& rows, bool shares_tile) {
    constexpr int most_job_blocks = 32;
    const std::vector<RowBlock> blocks = row_blocks(cells, geometry_.out_channels, rows);
    const auto count = static_cast<int>(blocks.size());
    const int chunk_blocks =
        count / divide_up(geometry_.out_channels, rows.block_parts * rows.slice_channels());
    if (!shares_tile) {
      const int team_jobs = problem_.demands.pools() ? chunk_blocks : 1;
      return try_shapes(cells, rows, counted(cells, rows, blocks, {count, 1, team_jobs}));
    }
    for (const int size : {chunk_blocks, count > chunk_blocks ? count : 0}) {
      if (size < 2 || size > most_job_blocks) continue;
      try_shapes(cells, rows, counted(cells, rows, blocks, {count, size, 1}));
    }
  }

  [[nodiscard]] JobPlan counted(const Cells& cells, const RowChoice& rows,
                                std::span<const RowBlock> blocks, JobPlan plan) const {
    // All eights of channels are alike.
    const int copies = rows.narrow ? 1 : divide_up(geometry_.in_channels, line_slots);
    for (int first = 0; first < plan.blocks; first += plan.job_blocks) {
      const auto job = blocks.subspan(first, plan.job_blocks);
      const std::vector<InputLine> lines =
          input_lines(cells, rows.narrow ? geometry_.in_channels : line_slots, rows, job);
      const int line_count = copies * static_cast<int>(lines.size());
      plan.most_lines = std::max(plan.most_lines, line_count);
      plan.mean.lines += 1.0 * line_count * plan.job_blocks / plan.blocks;
      for (const RowBlock& block : job) {
        int terms = 0;
        for (const InputLine& line : lines) {
          const auto taps = static_cast<int>(line_taps(cells, rows, block, line).size());
          plan.most_line_terms = std::max(plan.most_line_terms, taps);
          terms += copies * taps;
        }
        plan.most_terms = std::max(plan.most_terms, terms);
        plan.mean.terms += 1.0 * terms / plan.blocks;
        plan.mean.slices += static_cast<double>(block.size()) / plan.blocks;
      }
    }
    return plan;
  }

  void try_shapes(const Cells& cells, const RowChoice& rows, const JobPlan& plan) {
    for (int index = 0; index < std::ssize(wgmma_shapes); ++index) {
      const WgmmaShape& shape = wgmma_shapes[index];
      const bool is_too_long = !shape.rounds && plan.most_terms > 2 * Tiling::max_single_steps;
      if (shape.rounds != problem_.may_round || rows.slice_rows > shape.round_rows() ||
          (shape.one_stage ? is_too_long : plan.job_blocks > 1 || rows.narrow)) {
        continue;
      }
      constexpr int longest_line = 1024;  // see `ShortDivider`
      const int max_positions =
          shape.items * gpu_team_size / (shape.one_stage ? plan.most_lines : 1);
      // Only where a plane is a few runs does its last one waste much.
      const bool may_span =
          !rows.narrow && std::int64_t{cells.h.cells} * cells.w.cells < 4 * shape.columns;
      for (const bool spans : {false, true}) {
        if (spans && !may_span) break;
        const RunShape run{shape.columns, rows.pair, spans,
                           std::min(max_positions, longest_line) - shape.columns};
        for (const Strips& strips : strip_choices(problem_, cells, run)) {
          try_strips(cells, {.strips = strips, .shape = index, .rows = rows}, plan);
        }
      }
    }
  }

  /// False if they are too many, or if a position's offset could outgrow an int.
  bool list_sources(const Cells& cells, Tiling& tiling) const {
    const bool spans = tiling.strips.spans;
    const TensorRef& input = problem_.input;
    const Index3 extents = geometry_.input();
    const std::int64_t farthest =
        input.offset({spans ? extents.d - 1 : 0, extents.h - 1, extents.w - 1});
    if (farthest > INT32_MAX) return false;
    for (const int d : spans ? cells.d.offsets : std::vector{0}) {
      for (const int h : cells.h.residues) {
        for (const int w : cells.w.residues) {
          if (tiling.source_count == Tiling::max_sources) return false;
          tiling.sources[tiling.source_count++] = {d, h, w};
        }
      }
    }
    return true;
  }

  void try_strips(const Cells& cells, Tiling tiling, const JobPlan& plan) {
    if (!list_sources(cells, tiling)) return;
    const Strips& strips = tiling.strips;
    const RowChoice& rows = tiling.rows;
    tiling.in_channels = geometry_.in_channels;
    tiling.out_channels = geometry_.out_channels;
    tiling.groups = Divider(geometry_.groups);

    tiling.channel_parts = divide_up(geometry_.out_channels, rows.slice_channels());
    tiling.places = cells.d.places * cells.h.places * divide_up(cells.w.places, rows.pair);
    tiling.job_blocks = plan.job_blocks;
    tiling.team_jobs = plan.team_jobs;
    tiling.stack = std::lcm(problem_.demands.window.d, strips.step.d) / strips.step.d;
    const Index3 input = geometry_.input();
    constexpr double cached_values = 2e6;
    tiling.stacks_first = 1.0 * input.h * input.w * geometry_.in_channels > cached_values;
    tiling.lines_first = problem_.input.c == 1 && !rows.narrow;
    // With this remainder, the stores of four lines at two positions meet no bank twice.
    const int positions = wgmma_shapes[tiling.shape].columns + strips.halo;
    tiling.positions = Divider(tiling.lines_first ? round_up(positions - 2, 8) + 2 : positions);

    const double plane_teams = 1.0 * geometry_.samples * geometry_.groups * strips.runs.divisor() *
                               strips.strips.divisor() * plan.blocks / plan.job_blocks /
                               plan.team_jobs;
    const int most_teams = wgmma_shapes[tiling.shape].teams * gpu_.multiprocessors;
    // Short jobs share a team's set-up, as long as many teams remain.
    if (wgmma_shapes[tiling.shape].one_stage && plan.team_jobs == 1) {
      constexpr int least_waves = 8;
      constexpr int team_blocks = 8;
      const int most_planes = team_blocks / plan.job_blocks;
      const double affordable = plane_teams * strips.planes() / (least_waves * most_teams);
      const int planes = static_cast<int>(std::max(std::min(affordable, 1.0 * most_planes), 1.0));
      tiling.stack =
          round_up(divide_up(strips.planes(), divide_up(strips.planes(), planes)), tiling.stack);
    }
    tiling.stacks = Divider(divide_up(strips.planes(), tiling.stack));
    const double unsplit_teams = plane_teams * tiling.stacks.divisor();
    if (unsplit_teams > max_extent) return;
    const Demands& demands = problem_.demands;
    const bool may_split_k =
        problem_.may_split_k && plan.job_blocks == 1 && Demands{}.covers(demands);
    for (int split_k = 1; split_k <= plan.most_lines; split_k += divide_up(split_k, 3)) {
      if (split_k > 1 &&
          (!may_split_k || unsplit_teams == 0 || unsplit_teams * split_k > most_teams))
        break;
      tiling.job_lines =
          split_k == 1 ? plan.most_lines : round_up(divide_up(plan.most_lines, split_k), 2);
      tiling.split_k = divide_up(plan.most_lines, tiling.job_lines);
      tiling.job_teams = Divider(plan.blocks / plan.job_blocks / plan.team_jobs * tiling.split_k);
      tiling.teams = static_cast<int>(unsplit_teams) * tiling.split_k;
      if (!fit_scratch(tiling, std::min(plan.most_terms, tiling.job_lines * plan.most_line_terms),
                       gpu_.scratch_bytes))
        continue;
      const double seconds = pass_seconds(tiling, plan.mean, problem_.demands, gpu_);
      if (best_ && seconds >= best_seconds_) continue;
      best_seconds_ = seconds;
      tiling.seconds = computing_seconds(tiling, plan.mean, problem_.demands, gpu_);
      best_ = tiling;
    }
  }

  const Problem& problem_;
  const Geometry& geometry_;
  const Gpu& gpu_;
  std::optional<Tiling> best_;
  double best_seconds_ = 0;
};

}  // namespace

std::optional<WgmmaTiling> choose_wgmma_tiling(const Problem& problem, const Gpu& gpu) {
  // These bounds keep the tables short, and coordinates within an int.
  constexpr int most_stride = 8;
  constexpr int most_places = 64;
  constexpr int most_taps = 4096;
  constexpr int most_channels = 1 << 14;
  const Geometry& geometry = problem.geometry;
  const auto is_plain = [](const AxisGeometry& axis) {
    return axis.stride <= most_stride && axis.output < max_extent / 2 &&
           axis.padding < max_extent / 2;
  };
  if (!std::ranges::all_of(geometry.axes, is_plain) || geometry.kernel().volume() > most_taps ||
      geometry.output_step().volume() > most_places ||
      std::max(geometry.in_channels, geometry.out_channels) > most_channels) {
    return std::nullopt;
  }
  return WgmmaSearch(problem, gpu).best();
}

}  // namespace voxfuse::detail::cuda
