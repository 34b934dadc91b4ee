#include "engines/portable/tiling.hpp"

#include <algorithm>
#include <cstring>

#include "kernel/slice.hpp"
#include "kernel/team.hpp"

namespace voxfuse::detail::portable {
namespace {

constexpr int max_block_channels = 32;
constexpr int max_columns = 256;
// Each stage's sum starts from zero, so short stages also keep the rounding error low.
constexpr int max_stage_depth = 32;

void list_taps(Layout& layout, const Geometry& geometry) {
  for (const Phase& phase : phases_of(geometry)) {
    layout.phase_taps.push_back(
        {static_cast<int>(layout.tap_offsets.size()), static_cast<int>(phase.size())});
    for (const Tap& tap : phase) {
      layout.tap_offsets.push_back(tap.offset);
      layout.kernel_indices.push_back(tap.kernel_index);
    }
  }
  layout.tiling.taps = static_cast<int>(layout.tap_offsets.size());
}

template <class T>
void append_weights(std::vector<std::byte>& packed, const Geometry& geometry, const Layout& layout,
                    std::span<const double> weights) {
  const int block_channels = layout.tiling.block_channels;
  const std::size_t row_bytes = block_channels * sizeof(T);
  const std::int64_t out_stride = geometry.weight_index(0, 1, 0, {});
  std::size_t next = packed.size();
  packed.resize(next + row_bytes * geometry.groups * layout.tiling.blocks_per_group.divisor() *
                           layout.kernel_indices.size() * geometry.in_channels);
  for (int group = 0; group < geometry.groups; ++group) {
    for (int first = 0; first < geometry.out_channels; first += block_channels) {
      for (const Index3& tap : layout.kernel_indices) {
        for (int in = 0; in < geometry.in_channels; ++in, next += row_bytes) {
          const std::int64_t start = geometry.weight_index(group, first, in, tap);
          for (int out = 0; out < std::min(block_channels, geometry.out_channels - first); ++out) {
            const auto weight = static_cast<T>(weights[start + out * out_stride]);
            std::memcpy(&packed[next + out * sizeof(T)], &weight, sizeof(T));
          }
        }
      }
    }
  }
}

}  // namespace

std::optional<Layout> choose_layout(const Problem& problem, int thread_channels,
                                    int scratch_limit) {
  const Geometry& geometry = problem.geometry;
  const Demands& demands = problem.demands;
  const Index3 step = geometry.output_step();
  const std::optional<Index3> unit = window_cells(demands.window, step);
  if (!unit || (demands.whole_rows && step.w > 1) ||
      (demands.whole_channels && geometry.groups > 1)) {
    return std::nullopt;
  }
  Layout layout;
  Tiling& tiling = layout.tiling;
  tiling.in_channels = geometry.in_channels;
  tiling.out_channels = geometry.out_channels;
  tiling.input_step = geometry.input_step();
  const int blocks =
      demands.whole_channels ? 1 : divide_up(tiling.out_channels, max_block_channels);
  tiling.block_channels = round_up(divide_up(tiling.out_channels, blocks), thread_channels);

  // The slice takes a little over half of the scratch at most, and the stage the rest.
  const auto element_bytes = static_cast<int>(size_of(problem.type));
  const int capacity = scratch_limit / element_bytes;
  const int slice_rows = round_up(tiling.block_channels, slice_row_unit(element_bytes));
  const int most_columns = std::min(max_columns, (capacity * 11 / 20 / slice_rows - 4) / 32 * 32);
  const std::optional<Index3> box =
      plain_box(cells_of(geometry.output(), step), *unit, demands.whole_rows, most_columns);
  if (!box) return std::nullopt;
  tiling.boxes = make_boxes(geometry.output(), step, *box, unit->d);
  tiling.phases = RowMajor(tiling.boxes.phases);
  tiling.columns = round_up(static_cast<int>(box->volume()), 32);
  const int slice_size = slice_rows * slice_pitch(tiling.columns);
  const int stage_row = tiling.columns + tiling.block_channels;
  tiling.stage_depth = std::min(max_stage_depth, (capacity - slice_size) / stage_row);
  tiling.scratch_bytes = (slice_size + tiling.stage_depth * stage_row) * element_bytes;

  tiling.blocks_per_group = Divider(divide_up(geometry.out_channels, tiling.block_channels));
  tiling.groups = Divider(geometry.groups);
  tiling.teams = league_size(tiling.boxes.stack_count() * geometry.samples * geometry.groups *
                             tiling.blocks_per_group.divisor());
  league_size(tiling.boxes.slice_count());
  list_taps(layout, geometry);
  return layout;
}

void choose_split_k(Tiling& tiling, const DeviceFacts& device, bool on_host) {
  const int enough_teams = on_host ? 8 : device.in_all(4);
  const int fewest_pairs = on_host ? 1024 : 128;  // outweigh storing and adding a part
  const std::int64_t pairs =
      std::int64_t{tiling.taps} * tiling.in_channels / tiling.boxes.phases.volume();
  const auto split_k = static_cast<int>(
      std::min<std::int64_t>(pairs / fewest_pairs, enough_teams / std::max(tiling.teams, 1)));
  if (split_k < 2) return;
  tiling.split_k = Divider(split_k);
  tiling.teams *= split_k;
}

std::vector<std::byte> pack(const Problem& problem, const Layout& layout,
                            std::span<const double> weights) {
  std::vector<std::byte> packed;
  append_table(packed, layout.phase_taps);
  append_table(packed, layout.tap_offsets);
  if (problem.type == ElementType::float32) {
    append_weights<float>(packed, problem.geometry, layout, weights);
  } else {
    append_weights<double>(packed, problem.geometry, layout, weights);
  }
  return packed;
}

}  // namespace voxfuse::detail::portable
