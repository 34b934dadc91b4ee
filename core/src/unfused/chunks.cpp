#include "unfused/chunks.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "tiled/tables.hpp"

namespace voxfuse::detail::unfused {
namespace {

TensorRef laid_out(int channels, Index3 extents, bool bands_are_planes) {
  const std::int64_t rows = stride_times(bands_are_planes ? extents.d : extents.h, extents.w);
  const std::int64_t channel = round_up(extents.volume(), 8);
  return {.n = channels * channel,
          .c = channel,
          .d = bands_are_planes ? extents.w : rows,
          .h = bands_are_planes ? rows : extents.w,
          .w = 1};
}

/// Of about as few chunks as `most` bands in each allow, the size that repeats the fewest bands.
int even_chunk(int bands, int most) {
  const int fewest = divide_up(bands, most);
  // A chunk more costs about as much as a tenth of one.
  const auto cost = [&](int chunks) { return chunks * (divide_up(bands, chunks) + 0.1 * most); };
  int best = fewest;
  for (int chunks = fewest + 1; chunks <= std::min(fewest + 8, bands); ++chunks) {
    if (cost(chunks) < cost(best)) best = chunks;
  }
  return divide_up(bands, best);
}

}  // namespace

TensorRef Chunks::inner(const TensorRef& tensor) const {
  TensorRef seen = tensor;
  seen.n = 0;
  if (bands_are_planes) std::swap(seen.d, seen.h);
  return seen;
}

bool has_heavy_weights(const Geometry& geometry) {
  const Index3 kernel = geometry.kernel();
  const double weights = 1.0 * geometry.in_channels * geometry.out_channels * kernel.d * kernel.w *
                         (tiled::filter_points + kernel.h);
  const auto values = [&](int channels, Index3 voxels) {
    return 1.0 * geometry.samples * channels * static_cast<double>(voxels.volume());
  };
  constexpr double largest_share = 0.125;
  return weights > largest_share * (values(geometry.in_channels, geometry.input()) +
                                    values(geometry.out_channels, geometry.output()));
}

std::optional<Chunks> chunks_of(const Geometry& geometry, bool bands_are_planes, std::size_t room) {
  const double most_bytes = std::min<double>(most_workspace_bytes, static_cast<double>(room));
  const Index3 input = geometry.input();
  const Index3 output = geometry.output();
  const int in_channels = geometry.groups * geometry.in_channels;
  const int out_channels = geometry.groups * geometry.out_channels;
  const int product_pitch = round_up(output.w, 4);
  const double band_bytes = tiled::filter_points * sizeof(float) *
                            (in_channels * (1.0 * input.d * input.w + 8) +
                             out_channels * (1.0 * output.d * product_pitch + 8));
  const int sample_bands = divide_up(output.h, tiled::filter_points + 1 - geometry.kernel().h);
  const std::int64_t bands = stride_times(geometry.samples, sample_bands);
  if (band_bytes > most_bytes || bands == 0 || bands > max_extent) return std::nullopt;
  const int size = even_chunk(static_cast<int>(bands), static_cast<int>(most_bytes / band_bytes));
  return Chunks{
      .bands = static_cast<int>(bands),
      .chunk_bands = size,
      .sample_bands = Divider(sample_bands),
      .bands_are_planes = bands_are_planes,
      .points = laid_out(in_channels, {input.d, size, input.w}, bands_are_planes),
      .products = laid_out(out_channels, {output.d, size, product_pitch}, bands_are_planes)};
}

Geometry inner_geometry(const Geometry& geometry, const Chunks& chunks) {
  Geometry inner = geometry;
  inner.samples = 1;
  inner.groups *= tiled::filter_points;
  inner.axes[1] = {.input = chunks.chunk_bands, .output = chunks.chunk_bands};
  if (chunks.bands_are_planes) std::swap(inner.axes[0], inner.axes[1]);
  return inner;
}

std::vector<double> inner_weights(const Geometry& geometry, std::span<const double> weights) {
  const int rows = geometry.kernel().h;
  const int columns = geometry.kernel().w;
  // Either layout is [point][pair of channels and plane][column].
  std::vector<double> transformed;
  transformed.reserve(weights.size() / rows * tiled::filter_points);
  for (int point = 0; point < tiled::filter_points; ++point) {
    tiled::RowFactors factors = tiled::row_factors(point, rows);
    if (geometry.transposed) std::reverse(factors.begin(), factors.begin() + rows);
    for (std::size_t plane = 0; plane < weights.size(); plane += std::size_t{1} * rows * columns) {
      for (int column = 0; column < columns; ++column) {
        double sum = 0;
        double size = 0;
        for (int row = 0; row < rows; ++row) {
          const double term =
              factors[row] * weights[plane + column + std::size_t{1} * row * columns];
          sum += term;
          size += std::abs(term);
        }
        // What is left where taps cancel would count as a stray weight.
        transformed.push_back(std::abs(sum) < 1e-8 * size ? 0 : sum);
      }
    }
  }
  return transformed;
}

std::optional<tiled::Tiling> collecting_tiling(const Problem& problem, const tiled::Layer& layer,
                                               int scratch_limit) {
  Problem whole_sums = problem;
  whole_sums.may_split = false;
  const std::vector<tiled::Tiling> tilings = tiled::tilings_of(whole_sums, layer, scratch_limit);
  if (tilings.empty()) return std::nullopt;
  return std::ranges::min(tilings, {}, [](const tiled::Tiling& tiling) {
    // Short rows use memory poorly.
    const Boxes& boxes = tiling.boxes;
    return 1.0 * tiling.teams * boxes.stack * (1 + 12.0 / boxes.box.w);
  });
}

}  // namespace voxfuse::detail::unfused
