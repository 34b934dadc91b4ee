#include "engines/tiled/tables.hpp"

#include <algorithm>
#include <array>

#include "engines/winograd/factors.hpp"
#include "engines/winograd/survey.hpp"

namespace voxfuse::detail::tiled {
namespace {

using RowFactors = std::array<double, filter_points>;

int points_of(const TapGroup& tap_group) { return tap_group.transforms ? filter_points : 1; }

std::int64_t weight_count(const TapGroup& tap_group, const Tiling& tiling) {
  return std::ssize(tap_group.taps) * tiling.in_channels * points_of(tap_group) *
         tiling.block_channels * tiling.taps;
}

void append_terms(std::vector<int>& terms, const TapGroup& tap_group, const Tiling& tiling) {
  for (int channel = 0; channel < tiling.stage_channels; ++channel) {
    for (const Tap& tap : tap_group.taps) {
      const int plane = tap.offset.d - tap_group.first.d;
      terms.push_back(tiling.row_start(channel * tiling.channel_rows +
                                       plane * tiling.tile_rows.pitch.divisor() + tap.offset.h -
                                       tap_group.first.h));
    }
  }
  terms.push_back(0);  // kernels read one term ahead
}

/// Writes one block's weights for one tap group to zeroed memory.
void write_weights(float* target, const Geometry& geometry, const Tiling& tiling,
                   const TapGroup& tap_group, int block, std::span<const double> weights) {
  const auto [group, block_in_group] = tiling.blocks_per_group(block);
  const int first = block_in_group * tiling.block_channels;
  const int channels = std::min(tiling.block_channels, tiling.out_channels - first);
  const int rows = tap_group.transforms ? geometry.kernel().h : 1;
  std::vector<RowFactors> factors;
  factors.reserve(points_of(tap_group));
  for (int point = 0; point < points_of(tap_group); ++point) {
    factors.push_back(tap_group.transforms
                          ? winograd::tap_factors<RowFactors>(finite_points, point, rows)
                          : RowFactors{1});
  }
  // Offsets rise where the indices of a transposed kernel fall.
  const std::int64_t column_step = geometry.transposed ? -1 : 1;
  const std::int64_t row_step = column_step * tiling.taps;
  const std::int64_t channel_step = geometry.weight_index(0, 1, 0, {});
  const int point_weights = tiling.block_channels * tiling.taps;
  for (int input = 0; input < tiling.in_channels; ++input) {
    for (const Tap& tap : tap_group.taps) {
      const std::int64_t start = geometry.weight_index(
          group, first, input,
          {tap.kernel_index.d, tap.kernel_index.h, geometry.transposed ? tiling.taps - 1 : 0});
      for (const RowFactors& point : factors) {
        for (int channel = 0; channel < channels; ++channel) {
          for (int column = 0; column < tiling.taps; ++column) {
            const std::int64_t index = start + channel * channel_step + column * column_step;
            double sum = point[0] * weights[index];
            for (int row = 1; row < rows; ++row)
              sum += point[row] * weights[index + row * row_step];
            target[(channel / 4 * tiling.taps + column) * 4 + channel % 4] =
                static_cast<float>(sum);
          }
        }
        target += point_weights;
      }
    }
  }
}

struct Counts {
  std::size_t blocks = 0;
  std::int64_t block_weights = 0;
};

Counts counts_of(const Layer& layer, const Tiling& tiling) {
  Counts counts{.blocks =
                    std::size_t{1} * layer.geometry.groups * tiling.blocks_per_group.divisor()};
  for (const TapGroup& tap_group : layer.tap_groups)
    counts.block_weights += weight_count(tap_group, tiling);
  return counts;
}

}  // namespace

std::vector<std::byte> term_tables(const Layer& layer, const Tiling& tiling) {
  std::vector<TapGroupEntry> entries;
  std::vector<int> terms;
  std::int64_t block_weights = 0;
  for (const TapGroup& tap_group : layer.tap_groups) {
    entries.push_back({tap_group.first.d, tap_group.first.h,
                       static_cast<int>(tap_group.taps.size()), static_cast<int>(terms.size()),
                       block_weights});
    append_terms(terms, tap_group, tiling);
    block_weights += weight_count(tap_group, tiling);
  }
  std::vector<std::byte> tables;
  append_table(tables, entries);
  append_table(tables, terms);
  return tables;
}

std::vector<std::byte> pack(const Layer& layer, const Tiling& tiling,
                            std::span<const double> weights) {
  const Counts counts = counts_of(layer, tiling);
  std::vector<float> values(counts.block_weights * counts.blocks);
  float* next = values.data();
  for (int block = 0; block < static_cast<int>(counts.blocks); ++block) {
    for (const TapGroup& tap_group : layer.tap_groups) {
      write_weights(next, layer.geometry, tiling, tap_group, block, weights);
      next += weight_count(tap_group, tiling);
    }
  }
  std::vector<std::byte> packed;
  append_table(packed, values);
  if (layer.method == Method::winograd) {
    const winograd::Survey survey =
        winograd::survey(layer.geometry, weights, {}, {finite_points, tiling.strip_rows},
                         longest_chain(layer.method));
    append_table(packed, std::vector{survey.rule});
    append_table(packed, survey.channel_scales);
  }
  return packed;
}

Tables tables_in(PackedAt packed, const Layer& layer, const Tiling& tiling) {
  const auto [blocks, block_weights] = counts_of(layer, tiling);
  TableCursor tables(packed.tables);
  TableCursor weights(packed.weights);
  return {.tap_groups = tables.take<TapGroupEntry>(layer.tap_groups.size()),
          .terms = tables.take<int>(0),
          .weights = weights.take<float>(blocks * block_weights),
          .rule = weights.take<winograd::Rule>(0),
          .block_weights = block_weights};
}

}  // namespace voxfuse::detail::tiled
