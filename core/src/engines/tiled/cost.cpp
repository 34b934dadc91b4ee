// Counts one thread's instructions, and the cycles for which it waits for memory. The fixed costs
// are fitted to timed tilings of the layers in perf/cases on an H100.
#include <algorithm>
#include <cmath>

#include "engines/tiled/tiling.hpp"
#include "kernel/machine.hpp"

namespace voxfuse::detail::tiled {
namespace {

struct Effort {
  double instructions = 0;
  double waits = 0;
  double floats = 0;  ///< that the team loads
};

double rounds_of(double items) { return std::ceil(items / gpu_team_size); }

void add_tap_group(Effort& effort, const Layer& layer, const Tiling& tiling,
                   const TapGroup& tap_group) {
  if (tap_group.taps.empty()) return;
  const Pattern& pattern = patterns[layer.pattern];
  const int all_stages = divide_up(tiling.in_channels, tiling.stage_channels);
  const double stages = divide_up(all_stages, tiling.split_k.divisor());
  const double channels = 1.0 * tiling.in_channels / all_stages;
  const double terms = channels * static_cast<double>(tap_group.taps.size());
  const double product = 1.0 * pattern.taps * strip_channels * strip_voxels / pattern.spread +
                         2 * pattern.taps + divide_up(pattern.window(), 4) + 8;
  const double weights = terms * tiling.points * tiling.block_channels * pattern.taps;
  const double inputs = channels * tiling.channel_rows * tiling.tile_columns.divisor();
  const double weight_rounds = rounds_of(weights / 4);
  const double input_rounds = rounds_of(inputs / bundle_rows);
  effort.instructions += 150 + stages * (170 + terms * product + 4 * weight_rounds +
                                         (tap_group.transforms ? 100 : 75) * input_rounds);
  effort.waits += 700 * stages * (std::ceil(weight_rounds / 8) + std::ceil(input_rounds / 4));
  effort.floats += stages * (weights + inputs);
}

void add_admission(Effort& effort, const Tiling& tiling) {
  const double inputs = 1.0 * tiling.channel_rows * tiling.tile_columns.divisor();
  const double rounds = rounds_of(inputs / bundle_rows);
  effort.instructions += 50 * rounds * tiling.in_channels;
  effort.waits += 700 * rounds * divide_up(tiling.in_channels, 4);
  effort.floats += inputs * tiling.in_channels;
}

}  // namespace

double seconds_of(const Layer& layer, const Tiling& tiling, const DeviceFacts& device) {
  constexpr double cycles_per_float = 0.055;
  Effort box;
  for (const TapGroup& tap_group : layer.tap_groups) {
    add_tap_group(box, layer, tiling, tap_group);
    // The tail, and before it the transform of the outputs. Short rows use memory poorly.
    box.instructions += (tap_group.transforms ? 3000 : 1600) + 8000.0 / tiling.boxes.box.w;
    box.waits += 2000;
    if (tap_group.transforms) break;
  }
  const double blocks = divide_up(tiling.blocks_per_group.divisor(), tiling.block_teams.divisor());
  box = {blocks * box.instructions, blocks * box.waits, blocks * box.floats};
  if (layer.method == Method::winograd) add_admission(box, tiling);
  // The teams on a multiprocessor hide most of each other's waits.
  const double turns = std::ceil(1.0 * tiling.teams / device.multiprocessors);
  const double together = std::clamp<double>(turns, 1, teams_per_core);
  return turns * tiling.boxes.stack *
         (box.instructions + box.waits / (together * together) + cycles_per_float * box.floats) /
         device.cycles_per_second;
}

Tiling fastest_of(const std::vector<Tiling>& tilings, const Layer& layer,
                  const DeviceFacts& device) {
  const auto seconds = [&](const Tiling& tiling) { return seconds_of(layer, tiling, device); };
  Tiling best = std::ranges::min(tilings, {}, seconds);
  // A team tests its box once for all its channel blocks, so fewer teams may be faster. This comes
  // after the choice of the tile, which it would tilt towards narrow blocks.
  const auto in_whole_waves = [&](const Tiling& tiling) {
    const double waves = 1.0 * tiling.teams / (teams_per_core * device.multiprocessors);
    return seconds(tiling) * (waves > 1 ? std::ceil(waves) / waves : 1);
  };
  const int boxes = best.teams / best.block_teams.divisor();
  for (Tiling shared = best;
       layer.method == Method::winograd && shared.block_teams.divisor() > 1;) {
    shared.block_teams = Divider(divide_up(shared.block_teams.divisor(), 2));
    shared.teams = boxes * shared.block_teams.divisor();
    if (in_whole_waves(shared) < in_whole_waves(best)) best = shared;
  }
  return best;
}

}  // namespace voxfuse::detail::tiled
