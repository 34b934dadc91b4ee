#include "cuda/pipelined/tiling.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "cuda/pipelined/chains.hpp"
#include "cuda/pipelined/cost.hpp"
#include "cuda/pipelined/scratch.hpp"
#include "cuda/split/drift.hpp"

namespace voxfuse::detail::cuda::pipelined {
namespace {

/// Each has its own tables, and at least one team.
constexpr std::int64_t most_jobs = 4096;
constexpr int most_stage_lines = 8;
constexpr int most_tile_slots = 4;  ///< of all converters

class Search {
 public:
  Search(const Problem& problem, const Gpu& gpu)
      : problem_(problem),
        geometry_(problem.geometry),
        gpu_(gpu),
        phases_(phases_of(geometry_)),
        lines_(divide_up(geometry_.in_channels, line_channels)) {
    if (problem.format) wanted_ = std::bit_cast<Format>(*problem.format);
  }

  std::optional<Tiling> run() && {
    Tiling tiling;
    tiling.splits = !problem_.may_round;
    tiling.has_channels_last = problem_.input.c == 1;
    const Reach reach = reach_of(phases_);
    const int banks = banks_to_march(geometry_);
    // Wide shapes mostly win, and an early bound saves work.
    for (tiling.shape = static_cast<int>(std::size(kernel_shapes)); tiling.shape-- > 0;) {
      const KernelShape& shape = tiling.kernel();
      std::vector<Tile> tiles =
          tiles_for(geometry_, reach, shape.consumers * shape.patches, tiling.has_channels_last);
      std::erase_if(tiles, [&](const Tile& tile) { return !holds_windows(tile); });
      try_columns(tiling, tiles, 1, false);
      if (has_short_offsets()) try_columns(tiling, tiles, 1, true);
      if (banks > 1 && shape.columns / unit_channels % banks == 0)
        try_columns(tiling, tiles, banks, false);
    }
    return std::move(best_);
  }

 private:
  [[nodiscard]] bool holds_windows(const Tile& tile) const {
    const Index3 window = problem_.demands.window;
    return (window.d == 1 || tile.planes == 1) && (window.h * window.w == 1 || tile.is_aligned());
  }

  /// A tile of several planes keeps their offsets in ints.
  [[nodiscard]] bool has_short_offsets() const {
    return problem_.input.offset(geometry_.input()) <= INT32_MAX;
  }

  /// Parts of a sum go through memory, and take a further pass.
  [[nodiscard]] double adding_seconds(int parts) const {
    const double bytes = 4.0 * static_cast<double>(geometry_.output_shape().elements());
    return parts > 1 ? launch_seconds + 2 * parts * bytes / gpu_.bytes_per_second : 0;
  }

  void consider(Tiling& tiling) {
    const double adding = adding_seconds(tiling.split_k);
    if (!problem_.admits(tiling.format().numbers()) ||
        !schedule(problem_, gpu_, tiling, best_seconds_ - adding) ||
        ChainPlan(tiling, geometry_.in_channels).words().size() > most_step_words) {
      return;
    }
    best_ = tiling;
    best_seconds_ = tiling.seconds + adding;
  }

  void try_columns(Tiling tiling, std::vector<Tile> tiles, int banks, bool in_box) {
    std::erase_if(tiles, [&](const Tile& tile) { return (tile.planes > 1) != in_box; });
    tiling.banks = banks;
    tiling.block_units = tiling.kernel().columns / unit_channels / banks;
    const Index3 phases = geometry_.phase_counts();
    const int piece = tiling.kernel().piece_units;
    const std::int64_t units = divide_up(
        std::int64_t{phases.h} * phases.w * divide_up(geometry_.out_channels, strand_channels),
        unit_strands);
    const std::int64_t jobs = divide_up(units, tiling.block_units) * phases.d * geometry_.groups;
    const bool is_too_wide = tiling.shape > 0 && tiling.block_units > round_up(units, piece);
    if (tiles.empty() || jobs > most_jobs || is_too_wide || tiling.block_units % piece != 0) return;
    tiling.columns = std::make_shared<const Columns>(make_columns(
        geometry_, phases_, {tiling.block_units, banks, in_box, !problem_.stores_channels_last}));
    for (const Tile& tile : tiles) {
      tiling.tile = tile;
      for (int lines = 1; lines <= most_stage_lines && lines < 2 * lines_; lines *= 2) {
        tiling.stage_lines = lines;
        if (const std::optional<Box> box = box_for(problem_, tile, tiling.stage_channels())) {
          tiling.box = *box;
          try_parts(tiling, static_cast<int>(jobs));
        }
        tiling.box = {};
        try_parts(tiling, static_cast<int>(jobs));
      }
    }
  }

  void try_parts(Tiling& tiling, int jobs) {
    const int stages = divide_up(lines_, tiling.stage_lines);
    const double tiles = 1.0 * jobs * geometry_.samples * tiling.tile.strips.divisor() *
                         tiling.tile.strip_tiles.divisor();
    const double steps = tiles * tiling.tile.runs.divisor();
    const Tile whole = tiling.tile;
    for (int part_stages = stages;; part_stages = even_part(stages, part_stages - 1, 1)) {
      tiling.part_channels = part_stages * tiling.stage_channels();
      tiling.split_k = divide_up(stages, part_stages);
      const double teams = steps * tiling.split_k;
      if (!wanted_ && tiling.split_k > 1 && teams > 2 * gpu_.multiprocessors) break;
      // Fewer parts leave most multiprocessors idle.
      if (wanted_ ? wanted_->part_channels == tiling.part_channels
                  : tiling.split_k == 1 || part_stages == 1 || 2 * teams > gpu_.multiprocessors)
        try_rings(tiling);
      if (!problem_.may_split_k || problem_.demands.pools() || part_stages == 1) break;
    }
    tiling.tile = whole;
  }

  /// The longest chains that leave room for both rings.
  void try_rings(Tiling& tiling) {
    int steps = 1;
    for (const Pattern& pattern : tiling.columns->patterns) {
      for (const std::vector<TermGroup>& groups : pattern.planes)
        steps = std::max(steps, step_count(groups, std::min(tiling.stage_lines, lines_)));
    }
    const int converters = tiling.kernel().converters();
    const int longest = tiling.splits ? safe_chain_steps : most_chain_steps;
    for (const int limit : {longest, (longest + 1) / 2}) {
      tiling.chain_steps = even_part(steps, limit, 1);
      for (tiling.tile_slots = most_tile_slots / converters; tiling.tile_slots * converters > 1;
           --tiling.tile_slots) {
        if (!fit_weights(tiling)) continue;
        consider(tiling);
        break;
      }
      if (steps <= (longest + 1) / 2) break;
    }
  }

  /// All weights stay in scratch if they can.
  bool fit_weights(Tiling& tiling) const {
    constexpr int streaming_slots = 4;
    tiling.weight_slots = 0;
    map_scratch(tiling);
    const int room = (gpu_.large_scratch_bytes - tiling.scratch.end) / tiling.scratch.weight_bytes;
    int chains = 1;
    for (const Pattern& pattern : tiling.columns->patterns) {
      const int channels = std::min(tiling.part_channels, geometry_.in_channels);
      chains = std::max(chains, chain_count(tiling, pattern, channels));
    }
    if (room < 2) return false;
    const bool stays = chains <= std::min(room, most_weight_slots);
    tiling.weight_slots = stays ? std::max(chains, 2) : std::min(room, streaming_slots);
    if (wanted_) tiling.weight_slots = std::min(room, wanted_->weight_slots);
    map_scratch(tiling);
    return true;
  }

  const Problem& problem_;
  const Geometry& geometry_;
  const Gpu& gpu_;
  std::vector<Phase> phases_;
  int lines_;
  std::optional<Format> wanted_;
  std::optional<Tiling> best_;
  double best_seconds_ = HUGE_VAL;
};

}  // namespace

std::optional<Tiling> choose_tiling(const Problem& problem, const Gpu& gpu) {
  constexpr int most_phases = 512;
  constexpr int most_taps = 4096;
  const Geometry& geometry = problem.geometry;
  if (geometry.phase_counts().volume() > most_phases || geometry.kernel().volume() > most_taps)
    return {};
  return Search(problem, gpu).run();
}

}  // namespace voxfuse::detail::cuda::pipelined
