#include "portable/tiling.hpp"

#include <algorithm>

#include "kernel/slice.hpp"
#include "kernel/team.hpp"

namespace voxfuse::detail::portable {
namespace {

constexpr int max_block_channels = 32;
constexpr int max_columns = 256;
constexpr int min_columns = 32;
// Each stage's sum starts from zero, so short stages also keep the rounding error low.
constexpr int max_stage_depth = 32;

void add_phase(Layout& layout, const AxisPhase& d, const AxisPhase& h, const AxisPhase& w) {
  const auto first_tap = static_cast<int>(layout.tap_offsets.size());
  for (const AxisTap& plane : d.taps) {
    for (const AxisTap& row : h.taps) {
      for (const AxisTap& column : w.taps) {
        layout.tap_offsets.push_back({plane.offset, row.offset, column.offset});
        layout.kernel_indices.push_back(
            {plane.kernel_index, row.kernel_index, column.kernel_index});
      }
    }
  }
  layout.phases.push_back({.first_output = {d.first_output, h.first_output, w.first_output},
                           .outputs = {d.outputs, h.outputs, w.outputs},
                           .row_pitch = Divider(w.outputs),
                           .rows = Divider(h.outputs),
                           .first_tap = first_tap,
                           .taps = static_cast<int>(layout.tap_offsets.size()) - first_tap});
  layout.tiling.input_step = {d.input_step, h.input_step, w.input_step};
  layout.tiling.output_step = {d.output_step, h.output_step, w.output_step};
}

}  // namespace

Layout choose_layout(const Problem& problem, int thread_channels, int scratch_limit) {
  const Geometry& geometry = problem.geometry;
  Layout layout;
  const auto along_h = phases_of(geometry.axes[1], geometry.transposed);
  const auto along_w = phases_of(geometry.axes[2], geometry.transposed);
  for (const AxisPhase& d : phases_of(geometry.axes[0], geometry.transposed)) {
    for (const AxisPhase& h : along_h) {
      for (const AxisPhase& w : along_w) add_phase(layout, d, h, w);
    }
  }

  Tiling& tiling = layout.tiling;
  tiling.in_channels = geometry.in_channels;
  tiling.out_channels = geometry.out_channels;
  tiling.taps = static_cast<int>(layout.tap_offsets.size());
  const int blocks = divide_up(geometry.out_channels, max_block_channels);
  tiling.block_channels = round_up(divide_up(geometry.out_channels, blocks), thread_channels);

  // The slice takes a little over half of the scratch at most, and the stage the rest.
  const auto element_bytes = static_cast<int>(size_of(problem.type));
  const int capacity = scratch_limit / element_bytes;
  const std::int64_t largest_phase = layout.phases.front().outputs.volume();
  const auto slice_size = [&] { return tiling.block_channels * slice_pitch(tiling.columns); };
  tiling.columns = max_columns;
  while (tiling.columns > min_columns &&
         (slice_size() > capacity * 11 / 20 || tiling.columns >= 2 * largest_phase)) {
    tiling.columns /= 2;
  }
  const int stage_row = tiling.columns + tiling.block_channels;
  tiling.stage_depth = std::min(max_stage_depth, (capacity - slice_size()) / stage_row);
  tiling.scratch_bytes = (slice_size() + tiling.stage_depth * stage_row) * element_bytes;

  tiling.phases = Divider(league_size(std::ssize(layout.phases)));
  tiling.blocks_per_group = Divider(divide_up(geometry.out_channels, tiling.block_channels));
  tiling.groups = Divider(geometry.groups);
  tiling.runs = Divider(league_size(divide_up(largest_phase, tiling.columns)));
  tiling.teams =
      league_size(std::int64_t{geometry.samples} * tiling.runs.divisor() * geometry.groups *
                  tiling.blocks_per_group.divisor() * tiling.phases.divisor());
  return layout;
}

std::vector<std::byte> pack(const Problem& problem, const Layout& layout,
                            std::span<const double> weights) {
  const Geometry& geometry = problem.geometry;
  const int block_channels = layout.tiling.block_channels;
  std::vector<double> ordered;
  for (int group = 0; group < geometry.groups; ++group) {
    for (int first = 0; first < geometry.out_channels; first += block_channels) {
      for (const Index3& tap : layout.kernel_indices) {
        for (int in = 0; in < geometry.in_channels; ++in) {
          for (int out = first; out < first + block_channels; ++out) {
            const bool exists = out < geometry.out_channels;
            ordered.push_back(exists ? weights[geometry.weight_index(group, out, in, tap)] : 0);
          }
        }
      }
    }
  }
  std::vector<std::byte> packed;
  append_table(packed, layout.phases);
  append_table(packed, layout.tap_offsets);
  append_values(packed, ordered, problem.type);
  return packed;
}

}  // namespace voxfuse::detail::portable
