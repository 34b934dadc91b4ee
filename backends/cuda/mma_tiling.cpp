#include "cuda/mma_tiling.hpp"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <numeric>

#include "kernel/machine.hpp"

namespace voxfuse::detail::cuda {
namespace {

constexpr int mma_warps = 4;

/// Counts what one team asks of each unit of a multiprocessor, in cycles. The units overlap
/// only in part. The factors are fitted to profiles from an H100.
double mma_seconds(const MmaTiling& tiling, int tile_planes, const Gpu& gpu) {
  const Boxes& boxes = tiling.boxes;
  const double tiles = tiling.warp_cells / 8.0;
  const double box_blocks = 1.0 * boxes.along_d / boxes.stacks.divisor() * tiling.team_blocks;
  const double slices = box_blocks * static_cast<double>(boxes.phases.volume());
  const double steps = box_blocks * tiling.stages * tiling.stage_steps;
  const double sums = slices * tiling.w_phases;
  const double stagings =
      tiling.stages == 1 ? divide_up(boxes.stack, tiling.tile_boxes) : slices * tiling.stages;
  const int lines = tile_planes * tiling.quads.divisor();
  const double rounds = divide_up(tiling.positions.divisor() * tiling.line_groups, gpu_team_size);
  const double batches = divide_up(lines, MmaTiling::line_batch * tiling.line_groups);
  const double entries = 1.0 * lines * tiling.positions.divisor() / gpu_team_size;
  // Short rows fetch and write parts of sectors.
  const double cut_input = 8.0 / tiling.tile_width.divisor();
  const double cut_output = boxes.along_w.divisor() == 1 ? 0 : 8.0 / boxes.box.w;

  const double instructions =
      300 + stagings * (150 + rounds * (50 + 140 * batches) * (1 + cut_input) + 25 * entries) +
      steps * (14 + 5 * tiles) + sums * tiling.stages * (50 + 18 * tiles) +
      sums * 50 * tiles * (1 + cut_output) + slices * 200;
  const double issuing = instructions / 0.65;
  const double multiplying = steps * tiles * 3 * 6.5 * (tiling.box.w % 8 == 0 ? 1.15 : 1.3);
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
      : problem_(problem), gpu_(gpu), phases_(phases_of(problem.geometry)) {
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

  std::optional<MmaTiling> best() && {
    const auto& [geometry, type, demands] = problem_;
    const Index3 step = geometry.output_step();
    const int w_phases = std::min(step.w, geometry.output().w);
    const std::optional<Index3> unit = window_cells({demands.window.d, demands.window.h, 1}, step);
    if (!unit || (demands.whole_channels && geometry.groups > 1)) return std::nullopt;
    const Index3 box_unit{unit->d, unit->h,
                          demands.window.w / std::gcd(demands.window.w, w_phases)};

    for (const int channel_warps : {1, 2, mma_warps}) {
      const int block_channels = channel_warps * MmaTiling::warp_channels;
      if (demands.whole_channels && block_channels < geometry.out_channels) continue;
      for (const int warp_cells : {32, 64}) {
        const int capacity = warp_cells * mma_warps / channel_warps;
        MmaTiling tiling{.w_phases = w_phases,
                         .warp_cells = warp_cells,
                         .channel_warps = channel_warps,
                         .in_channels = geometry.in_channels,
                         .out_channels = geometry.out_channels,
                         .blocks = divide_up(geometry.out_channels, block_channels),
                         .groups = Divider(geometry.groups),
                         .slice_pitch = slice_pitch(capacity * w_phases),
                         .slice_floats = block_channels * slice_pitch(capacity * w_phases),
                         .first_tap = first_tap_,
                         .input_step = geometry.input_step()};
        for (const Index3 box : box_choices(cells_of(geometry.output(), step), box_unit,
                                            demands.whole_rows, capacity)) {
          try_box(tiling, box, unit->d);
        }
      }
    }
    return best_;
  }

 private:
  void try_box(MmaTiling tiling, Index3 box, int unit_depth) {
    const Index3 step = tiling.input_step;
    const auto reach = [&](int Index3::*axis) {
      return (box.*axis - 1.0) * step.*axis + span_.*axis + 1;
    };
    const int entries =
        (gpu_.scratch_bytes - MmaTiling::header_bytes - 4 * tiling.slice_floats) / 16;
    if (reach(&Index3::d) * reach(&Index3::h) * (reach(&Index3::w) + step.w) > entries) return;
    const auto planes = static_cast<int>(reach(&Index3::d));
    const auto rows = static_cast<int>(reach(&Index3::h));
    const auto width = static_cast<int>(reach(&Index3::w));
    tiling.box = box;
    tiling.box_grid = RowMajor(box);
    tiling.box_cells = static_cast<int>(box.volume());
    tiling.plane_halo = span_.d + 1 - step.d;
    tiling.tile_width = Divider(width);
    tiling.positions = Divider(rows * width);
    tiling.w_step = Divider(step.w);
    tiling.remainder_pitch = divide_up(width, step.w);
    tiling.row_pitch = tiling.remainder_pitch * step.w;
    // Odd, so that the same tap of four lines falls in different banks.
    tiling.line_pitch = rows * tiling.row_pitch | 1;

    const int lines = std::min(entries / tiling.line_pitch, MmaTiling::max_lines);
    if (lines < planes) return;
    const int all_quads = divide_up(tiling.in_channels, MmaTiling::entry_channels);
    tiling.stages = divide_up(all_quads, lines / planes);
    tiling.quads = Divider(divide_up(all_quads, tiling.stages));
    if (!count_steps(tiling)) return;

    const int depth_boxes =
        divide_up(cells_of(problem_.geometry.output(), problem_.geometry.output_step()).d, box.d);
    for (tiling.tile_boxes = 1; tiling.tile_boxes <= depth_boxes; ++tiling.tile_boxes) {
      const std::int64_t tile_planes =
          std::int64_t{tiling.tile_boxes} * box.d * step.d + tiling.plane_halo;
      if (tile_planes * tiling.quads.divisor() > lines) break;
      try_teams(tiling, static_cast<int>(tile_planes), unit_depth, 1);
      if (tiling.stages > 1) break;
      if (tiling.blocks > 1)
        try_teams(tiling, static_cast<int>(tile_planes), unit_depth, tiling.blocks);
    }
  }

  bool count_steps(MmaTiling& tiling) const {
    for (std::size_t phase = 0; phase < phases_.size(); ++phase) {
      const std::int64_t terms = std::ssize(phases_[phase]) * tiling.quads.divisor();
      if (terms + tiling.stage_steps > UINT16_MAX) return false;
      tiling.phase_terms[phase] = {static_cast<std::uint16_t>(tiling.stage_steps),
                                   static_cast<std::uint16_t>(terms)};
      tiling.stage_steps += divide_up(static_cast<int>(terms), MmaTiling::step_terms);
    }
    return true;
  }

  void try_teams(MmaTiling& tiling, int tile_planes, int unit_depth, int team_blocks) {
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
    const int lines = tile_planes * tiling.quads.divisor();
    tiling.line_groups = std::clamp(gpu_team_size / tiling.positions.divisor(), 1,
                                    divide_up(lines, MmaTiling::line_batch));
    tiling.scratch_bytes =
        MmaTiling::header_bytes + 4 * tiling.slice_floats + 16 * lines * tiling.line_pitch;
    tiling.seconds = mma_seconds(tiling, tile_planes, gpu_);
    if (const char* tune = std::getenv("TUNE")) {                                           // TUNE
      int v[5] = {};                                                                        // TUNE
      std::sscanf(tune, "%d,%d,%d,%d,%d", v, v + 1, v + 2, v + 3, v + 4);                   // TUNE
      if ((v[0] && v[0] != tiling.channel_warps) || (v[1] && v[1] != tiling.warp_cells) ||  // TUNE
          (v[2] && v[2] != tiling.box.w) || (v[3] && v[3] != tiling.box.d) ||               // TUNE
          (v[4] && v[4] != tiling.tile_boxes))
        return;  // TUNE
    }            // TUNE
    if (!best_ || tiling.seconds < best_->seconds) best_ = tiling;
  }

  const Problem& problem_;
  const Gpu& gpu_;
  std::vector<Phase> phases_;
  Index3 first_tap_{};
  Index3 span_{};
  std::optional<MmaTiling> best_;
};

}  // namespace

std::optional<MmaTiling> choose_mma_tiling(const Problem& problem, const Gpu& gpu) {
  const Index3 step = problem.geometry.output_step();
  const Index3 output = problem.geometry.output();
  const double phases =
      1.0 * std::min(step.d, output.d) * std::min(step.h, output.h) * std::min(step.w, output.w);
  if (phases > MmaTiling::max_phases) return std::nullopt;
  return MmaSearch(problem, gpu).best();
}

}  // namespace voxfuse::detail::cuda
