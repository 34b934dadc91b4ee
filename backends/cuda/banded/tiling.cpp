#include "cuda/banded/tiling.hpp"

#include <algorithm>
#include <cmath>

namespace voxfuse::detail::cuda {

std::string banded_refusal(const Problem& problem) {
  const Geometry& geometry = problem.geometry;
  const int size = geometry.kernel().w;
  constexpr Index3 ones{1, 1, 1};
  if (problem.type != ElementType::float32) return "it takes no float64";
  if (geometry.in_channels != 1) return "it takes groups of one input channel only";
  if ((size != 3 && size != 5) || geometry.kernel() != Index3{size, size, size}) {
    return "it takes kernels of 3 x 3 x 3 or 5 x 5 x 5 only";
  }
  if (geometry.along(&AxisGeometry::stride) != ones ||
      geometry.along(&AxisGeometry::dilation) != ones) {
    return "it takes no stride or dilation";
  }
  if (!Demands{}.covers(problem.demands)) return "it has no lines and no pools";
  const Index3 input = geometry.input();
  if (problem.input.offset({0, input.h - 1, input.w - 1}) > INT32_MAX) {
    return "the input's planes are too large";
  }
  return {};
}

std::optional<BandedTiling> choose_banded_tiling(const Problem& problem, const Gpu& gpu) {
  const Geometry& geometry = problem.geometry;
  const Index3 output = geometry.output();
  const int size = geometry.kernel().w;
  const int channels = geometry.groups * geometry.out_channels;
  // Cycles of a warp's scheduler, from an H200. Loads that are not neighbours each take their own.
  const double per_plane =
      480 + (problem.may_round ? 15.0 : 45.0) * size * size + (problem.input.w > 1 ? 12000 : 0);
  const int together = banded_teams(size, problem.may_round);
  // One scale serves a stack, and a longer one would more often meet a wide range.
  constexpr int longest_stack = 64;
  std::optional<BandedTiling> best;
  for (int most = longest_stack; most >= 4; most -= most / 4) {
    const int stack = divide_up(output.d, divide_up(output.d, most));
    const Index3 counts = cells_of(output, {stack, BandedTiling::square, BandedTiling::square});
    const auto boxes = static_cast<double>(counts.volume());
    const double warps = boxes * channels * geometry.samples;
    if (std::max(warps, boxes * BandedTiling::warp_partials) > max_extent) break;
    const double waves = warps / team_warps / gpu.multiprocessors + together / 2.0;
    const double seconds = waves * (1000 + (stack + size - 1) * per_plane) / Gpu::cycles_per_second;
    if (best && seconds >= best->seconds) continue;
    best = {.size = size,
            .rounds = problem.may_round,
            .output = output,
            .first_tap = phases_of(geometry).front().front().offset,
            .stack = stack,
            .boxes = RowMajor(counts),
            .box_count = Divider(static_cast<int>(boxes)),
            .channels = Divider(channels),
            .group_channels = Divider(geometry.out_channels),
            .warps = static_cast<int>(warps),
            .seconds = seconds};
  }
  return best;
}

std::vector<std::byte> pack(const BandedTiling& tiling, const Geometry& geometry,
                            std::span<const double> weights) {
  const SplitWeights split(geometry, weights);
  const std::vector<float> inverse_scales = split.inverse_scales();
  const Phase taps = phases_of(geometry).front();
  std::vector<std::uint32_t> words;
  std::vector<float> floats;
  for (int channel = 0; channel < tiling.channels.divisor(); ++channel) {
    const auto [group, out] = tiling.group_channels(channel);
    for (const Tap& tap : taps) {
      const int column = tap.offset.w - tiling.first_tap.w;
      if (column == 0) words.resize(words.size() + std::size_t{2} * BandedTiling::row_words);
      floats.push_back(
          static_cast<float>(weights[geometry.weight_index(group, out, 0, tap.kernel_index)]));
      std::uint32_t halves[2];
      split_weight(floats.back() / inverse_scales[channel], halves[0], halves[1]);
      for (int part = 0; part < 2; ++part) {
        const auto row = words.end() - (2 - part) * BandedTiling::row_words;
        row[column] |= halves[part] << 16U;
        row[column + 1] |= halves[part];
      }
    }
  }
  std::vector<std::byte> packed;
  append_table(packed, words);
  append_table(packed, floats);
  append_table(packed, inverse_scales);
  append_table(packed, std::vector{split.input_exponents_of(0, geometry.in_channels)});
  return packed;
}

BandedTables tables_at(const BandedTiling& tiling, const Geometry& geometry,
                       const std::byte* packed) {
  const std::size_t rows = std::size_t{1} * tiling.channels.divisor() * tiling.size * tiling.size;
  TableCursor tables(packed);
  return {.words = tables.take<std::uint32_t>(rows * 2 * BandedTiling::row_words),
          .floats = tables.take<float>(rows * tiling.size),
          .inverse_scales = tables.take<float>(SplitWeights::scale_count(geometry)),
          .input_exponents = tables.take<ExponentRange>(1)};
}

}  // namespace voxfuse::detail::cuda
