#include "engines/tiled/tiling.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>

#include "engines/winograd/rule.hpp"
#include "kernel/team.hpp"

namespace voxfuse::detail::tiled {
namespace {

constexpr int strip_sums = strip_channels * strip_voxels;

/// Adding up more stages than this would lose too much as well.
int most_stages(Method method) { return method == Method::winograd ? 192 : 4096; }

/// Sums of many stages round worse, and leave less room.
float magnification_for(int stages) {
  constexpr float white_noise = 14;
  return white_noise * winograd::most_cancellation *
         std::min(std::sqrt(100.0F / static_cast<float>(70 + stages)), 1.0F);
}

int slice_floats(int block_channels, int columns) {
  return round_up(block_channels, slice_row_unit(sizeof(float))) * slice_pitch(columns);
}

/// Returns the floats that a stage of so many channels takes.
int place_stage(Tiling& tiling, const Layer& layer, int channels) {
  const int bundles = divide_up(channels * tiling.channel_rows, bundle_rows);
  const int terms = channels * layer.most_taps;
  Places& places = tiling.places;
  tiling.stage_channels = channels;
  places.weights = bundles * tiling.bundle_pitch;
  places.rows = places.weights + terms * (layer.method == Method::winograd ? filter_points : 1) *
                                     tiling.block_channels * tiling.taps;
  if (layer.method == Method::winograd) {
    places.rows =
        std::max(places.rows, 2 * tiling.row_start(tiling.channel_rows));  // see `Admission`
  }
  places.columns = places.rows + 2 * bundles * bundle_rows;
  places.terms = places.columns + 2 * tiling.tile_columns.divisor();
  return places.terms + terms + 1;
}

/// Shapes the staged tile of a box of so many strips. False if one channel's alone is too large.
bool shape_tile(Tiling& tiling, const Layer& layer, Index3 strips, int capacity) {
  const Pattern& pattern = patterns[layer.pattern];
  const Index3 step = tiling.input_step;
  const bool filters = layer.method != Method::direct;
  const std::int64_t planes = stride_times(strips.d - 1, step.d) + layer.span.d;
  const std::int64_t rows =
      filters ? strips.h * bundle_rows : stride_times(strips.h - 1, step.h) + layer.span.h;
  if (planes > capacity || rows > capacity || planes * rows > capacity) return false;
  const int columns = (strips.w - 1) * step.w + pattern.window();
  tiling.channel_rows = static_cast<int>(planes * rows);
  tiling.tile_rows = RowMajor({1, static_cast<int>(planes), static_cast<int>(rows)});
  tiling.tile_columns = Divider(columns);
  tiling.row_pitch = round_up(columns, 4);
  // A quad more puts the same point of neighbouring filters into different banks.
  tiling.bundle_pitch = bundle_rows * tiling.row_pitch + (filters ? 4 : 0);
  tiling.strip_pitch = {strips.d > 1 ? tiling.row_start(step.d * static_cast<int>(rows)) : 0,
                        strips.h > 1 ? tiling.row_start(filters ? bundle_rows : step.h) : 0,
                        step.w};
  return stride_times(layer.most_taps, tiling.block_channels) <= capacity;
}

/// Completes a tiling whose channels are cut already.
std::optional<Tiling> with_box(Tiling tiling, const Layer& layer, Index3 strips, int unit_depth,
                               int capacity) {
  const Geometry& geometry = layer.geometry;
  const Index3 box{strips.d, strips.h * tiling.strip_rows, strips.w * strip_voxels};
  tiling.strips = RowMajor(strips);
  tiling.strip_count = static_cast<int>(strips.volume());
  tiling.strip_pairs = Divider(divide_up(tiling.strip_count, 2));
  int after_sums = slice_floats(tiling.block_channels, static_cast<int>(box.volume()));
  if (layer.method != Method::direct) {
    const int threads = tiling.points * tiling.point_threads();
    tiling.places.balances = std::max(after_sums, threads * strip_sums);
    after_sums = tiling.places.balances + threads + 1;
  }
  if (after_sums > capacity || !shape_tile(tiling, layer, strips, capacity) ||
      place_stage(tiling, layer, 1) > capacity) {
    return std::nullopt;
  }
  tiling.chain_terms = longest_chain(layer.method) / tiling.taps;
  int channels =
      std::clamp(tiling.chain_terms / std::max(layer.most_taps, 1), 1, tiling.in_channels);
  while (place_stage(tiling, layer, channels) > capacity) --channels;
  const int stages = divide_up(tiling.in_channels, channels);
  if (stages > most_stages(layer.method)) return std::nullopt;
  tiling.magnification = magnification_for(stages);
  const int stage = place_stage(tiling, layer, divide_up(tiling.in_channels, stages));
  tiling.scratch_bytes = std::max(stage, after_sums) * static_cast<int>(sizeof(float));

  tiling.boxes = make_boxes(geometry.output(), layer.output_step, box, unit_depth);
  tiling.phases = RowMajor(tiling.boxes.phases);
  const double teams = static_cast<double>(tiling.boxes.stack_count()) * geometry.samples *
                       geometry.groups * tiling.blocks_per_group.divisor();
  if (teams > max_teams || tiling.boxes.slice_count() > max_teams) return std::nullopt;
  tiling.teams = static_cast<int>(teams);
  return tiling;
}

/// Boxes of at most `capacity` strips, of several depths for each width.
std::vector<Index3> strip_boxes(Index3 strips, Index3 unit, bool whole_rows, int capacity) {
  std::vector<Index3> boxes;
  for (int widest = capacity; widest >= 1;) {
    const int width = even_part(strips.w, widest, unit.w);
    if (width == 0 || (whole_rows && width < strips.w)) break;
    for (int deepest = capacity / width; deepest >= 1;) {
      const int planes = std::max(even_part(strips.d, deepest, unit.d), 1);
      const int rows = even_part(strips.h, capacity / width / planes, unit.h);
      if (rows > 0) boxes.push_back({planes, rows, width});
      deepest = planes - divide_up(planes, 4);
    }
    widest = width - divide_up(width, 4);
  }
  return boxes;
}

/// Even blocks of up to 64 channels, in whole strips.
std::vector<int> block_sizes(int channels, bool whole) {
  if (whole) return {round_up(channels, strip_channels)};
  std::vector<int> sizes;
  for (int most = affine_padding; most > 0; most = sizes.back() - strip_channels) {
    sizes.push_back(round_up(divide_up(channels, divide_up(channels, most)), strip_channels));
  }
  return sizes;
}

/// Adds the same tiling with its sums shared among teams, if they are too few for a GPU.
void add_split_k(std::vector<Tiling>& tilings, Tiling tiling, const DeviceFacts& device) {
  const int enough_teams = device.in_all(1) * teams_per_core;
  const int stages = divide_up(tiling.in_channels, tiling.stage_channels);
  const int most = std::min(stages, enough_teams / std::max(tiling.teams, 1));
  if (most < 2) return;
  const int split_k = divide_up(stages, divide_up(stages, most));
  tiling.split_k = Divider(split_k);
  tiling.teams *= split_k;
  tilings.push_back(tiling);
}

}  // namespace

std::vector<Tiling> tilings_of(const Problem& problem, const Layer& layer,
                               const DeviceFacts& device) {
  const Geometry& geometry = layer.geometry;
  const Demands& demands = problem.demands;
  const std::optional<Index3> window = window_cells(demands.window, layer.output_step);
  if (!window || (demands.whole_channels && geometry.groups > 1)) return {};
  const bool filters = layer.method != Method::direct;
  const Pattern& pattern = patterns[layer.pattern];
  Tiling base{.in_channels = geometry.in_channels,
              .out_channels = geometry.out_channels,
              .groups = Divider(geometry.groups),
              .points = filters ? filter_points : 1,
              .strip_rows = filters ? filter_points + 1 - geometry.kernel().h : 1,
              .pattern = layer.pattern,
              .taps = pattern.taps,
              .first_column = layer.first_column,
              .input_step = {geometry.input_step().d, geometry.input_step().h, pattern.advance()}};
  base.gains = gains_for(base.strip_rows);
  if (filters) base.last_row = layer.tap_groups.back().first.h + geometry.output().h - 1;
  const Index3 strips =
      cells_of(cells_of(geometry.output(), layer.output_step), {1, base.strip_rows, strip_voxels});
  const Index3 unit{window->d, window->h / std::gcd(window->h, base.strip_rows),
                    window->w / std::gcd(window->w, strip_voxels)};
  // Two teams must fit on a multiprocessor.
  constexpr int kept_by_kokkos = 2048;
  const int scratch_bytes =
      std::min(device.scratch_bytes, device.shared_scratch_bytes / 2 - kept_by_kokkos);
  const int capacity = scratch_bytes / static_cast<int>(sizeof(float));

  std::vector<Tiling> tilings;
  for (const int block : block_sizes(geometry.out_channels, demands.whole_channels)) {
    if (!problem.admits({block})) continue;
    base.block_channels = block;
    base.block_teams = base.blocks_per_group = Divider(divide_up(geometry.out_channels, block));
    base.channel_groups = Divider(block / strip_channels);
    // As many strips as there are threads for; fewer where no such box fits the scratch.
    const std::size_t before = tilings.size();
    for (int most = gpu_team_size / base.points / (block / strip_channels) / 2 * 2;
         most > 0 && tilings.size() == before; most -= divide_up(most, 8)) {
      for (const Index3 box : strip_boxes(strips, unit, demands.whole_rows, most)) {
        const std::optional<Tiling> tiling = with_box(base, layer, box, unit.d, capacity);
        if (!tiling) continue;
        tilings.push_back(*tiling);
        // The rule for Winograd's method needs all input channels.
        if (problem.may_split_k && !filters) add_split_k(tilings, *tiling, device);
      }
    }
  }
  return tilings;
}

}  // namespace voxfuse::detail::tiled
