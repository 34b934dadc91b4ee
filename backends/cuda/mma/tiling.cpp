#include "cuda/mma/tiling.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace voxfuse::detail::cuda {
namespace {

/// Counts what one team asks of each unit of a multiprocessor, in cycles. The units overlap
/// only in part. The factors are fitted to profiles from an H100, and times from an H200.
double mma_seconds(const MmaTiling& tiling, int lines, bool finishing, const Gpu& gpu) {
  const Boxes& boxes = tiling.boxes;
  const double tiles = tiling.warp_cells / 8.0;
  const double box_blocks = 1.0 * boxes.along_d / boxes.stacks.divisor() * tiling.team_blocks;
  const double slices = box_blocks * static_cast<double>(boxes.phases.volume());
  const double steps = box_blocks * tiling.stages * tiling.stage_steps;
  const double sums = slices * tiling.w_phases;
  const double stagings =
      tiling.stages == 1 ? divide_up(boxes.stack, tiling.tile_boxes) : slices * tiling.stages;
  const double rounds = divide_up(tiling.positions.divisor() * tiling.line_groups, gpu_team_size);
  const double thread_lines = divide_up(lines, tiling.line_groups);
  const double entries = 1.0 * lines * tiling.positions.divisor() / gpu_team_size;
  // Short rows fetch and write parts of sectors.
  const double cut_input = 8.0 / tiling.tile_width.divisor();
  const double cut_output = boxes.along_w.divisor() == 1 ? 0 : 8.0 / boxes.box.w;

  const double staging = 200 + rounds * (70 + 36 * thread_lines) * (1 + cut_input) + 25 * entries;
  const double finish = sums * 50 * tiles * (1 + cut_output) + slices * 450;
  const double instructions = 250 + stagings * staging + steps * (16 + 5 * tiles) +
                              sums * tiling.stages * (80 + 18 * tiles) + (finishing ? finish : 0);
  const double issuing = instructions / 0.75;
  const double multiplying = steps * tiles * (tiling.format == Entry::rounded ? 2 : 3) * 6.5 *
                             (tiling.box.w % 8 == 0 ? 1.15 : 1.3);
  // Weights that outgrow the first cache come from the second, at some 25 bytes a cycle.
  const double weight_bytes = 1024.0 * tiling.channel_warps * tiling.stages * tiling.stage_steps;
  const double fetching = steps * (weight_bytes > 24e3 ? tiling.channel_warps * 40 : 0);
  const double most = std::max({issuing, multiplying, fetching});
  const double team = most + 0.4 * (issuing + multiplying + fetching - most);
  // Some cores finish early, and a lone team cannot hide its latencies.
  const double teams = std::max(1.0 * tiling.teams / gpu.multiprocessors + 1, 2.5);
  return teams * team / Gpu::cycles_per_second;
}

class MmaSearch {
 public:
  MmaSearch(const Problem& problem, const Gpu& gpu)
      : problem_(problem),
        gpu_(gpu),
        phases_(phases_of(problem.geometry)),
        cells_(cells_of(problem.geometry.output(), problem.geometry.output_step())),
        phase_grid_(problem.geometry.phase_counts()) {
    Index3 lowest{INT32_MAX, INT32_MAX, INT32_MAX};
    Index3 highest{INT32_MIN, INT32_MIN, INT32_MIN};
    for (const Phase& phase : phases_) {
      for (const Tap& tap : phase) {
        for (const auto axis : {&Index3::d, &Index3::h, &Index3::w}) {
          lowest.*axis = std::min(lowest.*axis, tap.offset.*axis);
          highest.*axis = std::max(highest.*axis, tap.offset.*axis);
        }
      }
    }
    if (lowest.d > highest.d) return;  // no output has any tap
    first_tap_ = lowest;
    span_ = {highest.d - lowest.d, highest.h - lowest.h, highest.w - lowest.w};
  }

  std::optional<MmaTilings> best() && {
    const Geometry& geometry = problem_.geometry;
    const Demands& demands = problem_.demands;
    const Index3 step = geometry.output_step();
    const int w_phases = geometry.phase_counts().w;
    const std::optional<Index3> unit = window_cells({demands.window.d, demands.window.h, 1}, step);
    if (!unit || (demands.whole_channels && geometry.groups > 1)) return std::nullopt;
    const Index3 box_unit{unit->d, unit->h,
                          demands.window.w / std::gcd(demands.window.w, w_phases)};

    for (const int channel_warps : {1, 2, team_warps}) {
      const int block_channels = channel_warps * MmaTiling::warp_channels;
      if (demands.whole_channels && block_channels < geometry.out_channels) continue;
      for (const int warp_cells : {32, 64}) {
        const int capacity = warp_cells * team_warps / channel_warps;
        const int run = MmaTiling::run_cells(warp_cells);
        const Index3 padded{cells_.d, cells_.h, round_up(cells_.w, run)};
        MmaTiling tiling{.output = geometry.output(),
                         .phases = static_cast<int>(phases_.size()),
                         .w_phases = w_phases,
                         .warp_cells = warp_cells,
                         .channel_warps = channel_warps,
                         .in_channels = geometry.in_channels,
                         .out_channels = geometry.out_channels,
                         .blocks = divide_up(geometry.out_channels, block_channels),
                         .groups = Divider(geometry.groups),
                         .slice_pitch = slice_pitch(capacity * w_phases),

                         .first_tap = first_tap_,
                         .input_step = geometry.input_step()};
        for (const Index3 box :
             box_choices(padded, {box_unit.d, box_unit.h, std::lcm(box_unit.w, run)},
                         demands.whole_rows, capacity)) {
          try_box(tiling, box, unit->d);
        }
      }
    }
    if (!best_) return std::nullopt;
    const MmaTiling sliced = *best_;
    best_.reset();
    const auto is_one_chain = [](const MmaTiling::PhaseTerms& phase) {
      return phase.terms <= MmaTiling::max_chain_steps * MmaTiling::step_terms;
    };
    if (sliced.stages == 1 && std::ranges::all_of(sliced.phase_terms, is_one_chain)) {
      try_tiles(sliced, 0, 1);
    }
    return MmaTilings{sliced, best_};
  }

 private:
  void try_box(MmaTiling tiling, Index3 box, int unit_depth) {
    const Index3 step = tiling.input_step;
    // Cells past the end of the volume may read anything.
    const auto reach = [&](int Index3::*axis) {
      return (std::min(box.*axis, cells_.*axis) - 1.0) * step.*axis + span_.*axis + 1;
    };
    const int slice_entries =
        tiling.channel_warps * MmaTiling::warp_channels * tiling.slice_pitch / 4;
    const int entries = gpu_.scratch_bytes / 16 - slice_entries - fixed_entries(box);
    if (reach(&Index3::d) * reach(&Index3::h) * (reach(&Index3::w) + step.w) > entries) return;
    const auto planes = static_cast<int>(reach(&Index3::d));
    const auto rows = static_cast<int>(reach(&Index3::h));
    const auto width = static_cast<int>(reach(&Index3::w));
    const int all_quads = divide_up(tiling.in_channels, MmaTiling::entry_channels);
    if (problem_.may_round) {
      tiling.format = Entry::rounded;
    } else if (tiling.warp_cells == 64 && tiling.in_channels < MmaTiling::entry_channels) {
      // Narrow entries exist for the larger warp tile alone, to save compile time.
      tiling.format = tiling.in_channels == 3 ? Entry::three : Entry::two;
    }
    tiling.box = box;
    tiling.box_grid = RowMajor(box);
    tiling.plane_halo = span_.d + 1 - step.d;
    tiling.tile_width = Divider(width);
    tiling.positions = Divider(rows * width);
    tiling.w_step = Divider(step.w);
    tiling.remainder_pitch = divide_up(width, step.w);
    // Odd pitches spread the terms evenly over the banks. With four quads the lines alone do.
    tiling.row_pitch = tiling.remainder_pitch * step.w | (all_quads % 4 == 0 ? 0 : 1);
    tiling.line_pitch = rows * tiling.row_pitch | 1;

    const int lines = std::min(entries / (tiling.line_pitch + 1), MmaTiling::max_lines);
    if (lines < planes) return;
    tiling.stages = std::max(divide_up(all_quads, lines / planes),
                             problem_.format ? problem_.format->front() : 1);
    tiling.quads = Divider(divide_up(all_quads, tiling.stages));
    tiling.box_entries = tiling.entry({box.d * step.d, 0, 0});
    if (problem_.admits(format_of(tiling)) && count_steps(tiling))
      try_tiles(tiling, slice_entries, unit_depth);
  }

  /// Scratch beside the tile: the warps' magnitudes, and room for reads past the last row's end.
  [[nodiscard]] int fixed_entries(Index3 box) const { return 2 + std::max(box.w - cells_.w, 0); }

  void try_tiles(MmaTiling tiling, int slice_entries, int unit_depth) {
    const int most_boxes = tiling.stages == 1 ? divide_up(cells_.d, tiling.box.d) : 1;
    for (tiling.tile_boxes = 1; tiling.tile_boxes <= most_boxes; ++tiling.tile_boxes) {
      const std::int64_t lines =
          (std::int64_t{tiling.tile_boxes} * tiling.box.d * tiling.input_step.d +
           tiling.plane_halo) *
          tiling.quads.divisor();
      const std::int64_t bytes =
          16 * (fixed_entries(tiling.box) + slice_entries + lines * (tiling.line_pitch + 1));
      if (lines > MmaTiling::max_lines || bytes > gpu_.scratch_bytes) break;
      tiling.slice_start = 2 + static_cast<int>(lines);
      tiling.tile_start = tiling.slice_start + slice_entries;
      tiling.scratch_bytes = static_cast<int>(bytes);
      try_teams(tiling, static_cast<int>(lines), unit_depth, 1);
      if (tiling.stages == 1 && tiling.blocks > 1) {
        try_teams(tiling, static_cast<int>(lines), unit_depth, tiling.blocks);
      }
    }
  }

  bool count_steps(MmaTiling& tiling) const {
    for (std::size_t phase = 0; phase < phases_.size(); ++phase) {
      const std::int64_t terms = std::ssize(phases_[phase]) * tiling.quads.divisor();
      if (terms + tiling.stage_steps > UINT16_MAX) return false;
      const Index3 place = phase_grid_.cell(static_cast<int>(phase));
      tiling.phase_terms[phase] = {
          static_cast<std::uint16_t>(tiling.stage_steps), static_cast<std::uint16_t>(terms),
          static_cast<std::uint8_t>(place.d), static_cast<std::uint8_t>(place.h),
          static_cast<std::uint8_t>(place.w)};
      tiling.stage_steps += divide_up(static_cast<int>(terms), MmaTiling::step_terms);
    }
    return true;
  }

  void try_teams(MmaTiling& tiling, int lines, int unit_depth, int team_blocks) {
    const Geometry& geometry = problem_.geometry;
    const Index3 step = geometry.output_step();
    tiling.boxes = make_boxes(geometry.output(), {step.d, step.h, 1},
                              {tiling.box.d, tiling.box.h, tiling.box.w * tiling.w_phases},
                              unit_depth, tiling.tile_boxes);
    tiling.team_blocks = team_blocks;
    tiling.block_teams = Divider(tiling.blocks / team_blocks);
    const double teams = static_cast<double>(tiling.boxes.stack_count()) * geometry.samples *
                         geometry.groups * tiling.block_teams.divisor();
    if (teams > max_extent || tiling.boxes.slice_count() > max_extent) return;
    tiling.teams = static_cast<int>(teams);
    tiling.stacks = static_cast<int>(tiling.boxes.stack_count());
    tiling.slices = static_cast<int>(tiling.boxes.slice_count());
    tiling.line_groups = std::clamp(gpu_team_size / tiling.positions.divisor(), 1,
                                    divide_up(lines, MmaTiling::line_batch));
    tiling.group_lines = divide_up(lines, tiling.line_groups);
    const bool has_slice = tiling.tile_start > tiling.slice_start;
    const double seconds = mma_seconds(tiling, lines, has_slice, gpu_);
    if (best_ && seconds >= best_seconds_) return;
    best_seconds_ = seconds;
    tiling.seconds = mma_seconds(tiling, lines, false, gpu_);
    best_ = tiling;
  }

  const Problem& problem_;
  const Gpu& gpu_;
  std::vector<Phase> phases_;
  Index3 cells_;
  RowMajor phase_grid_;
  Index3 first_tap_{};
  Index3 span_{};
  std::optional<MmaTiling> best_;
  double best_seconds_ = 0;
};

}  // namespace

std::optional<MmaTilings> choose_mma_tiling(const Problem& problem, const Gpu& gpu) {
  if (problem.geometry.phase_counts().volume() > MmaTiling::max_phases) return std::nullopt;
  constexpr int most_plane_step = 1024;  // keeps `box_entries` within an int
  if (problem.geometry.input_step().d > most_plane_step) return std::nullopt;
  return MmaSearch(problem, gpu).best();
}

}  // namespace voxfuse::detail::cuda
