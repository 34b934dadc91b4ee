#include "host/winograd_weights.hpp"

#include <array>
#include <vector>

#include "engines/winograd/factors.hpp"
#include "host/weights.hpp"

namespace voxfuse::detail::host {
namespace {

using Row = std::array<double, most_points>;
using Factors = std::array<Row, most_points>;

/// As [point][tap].
Factors factors_of(Filtering filter) {
  const int taps = filter.points - filter.outputs + 1;
  Factors factors{};
  for (int point = 0; point < filter.points; ++point) {
    factors[point] = winograd::tap_factors<Row>(points_of(filter).finite, point, taps);
  }
  return factors;
}

/// Some output channels' weights as [tap along h][tap along d][input channel][tap along w][row].
std::vector<double> taps_of(const Geometry& geometry, std::span<const double> weights, int first,
                            int rows) {
  const Index3 kernel = geometry.kernel();
  const Phase phase = phases_of(geometry).front();
  const std::int64_t row_stride = geometry.weight_index(0, 1, 0, {});
  std::vector<double> taps;
  taps.reserve(phase.size() * geometry.in_channels * rows);
  for (int h = 0; h < kernel.h; ++h) {
    for (int d = 0; d < kernel.d; ++d) {
      for (int input = 0; input < geometry.in_channels; ++input) {
        for (int w = 0; w < kernel.w; ++w) {
          const std::int64_t index =
              geometry.weight_index(first / geometry.out_channels, first % geometry.out_channels,
                                    input, phase[(d * kernel.h + h) * kernel.w + w].kernel_index);
          for (int row = 0; row < rows; ++row) taps.push_back(weights[index + row * row_stride]);
        }
      }
    }
  }
  return taps;
}

/// The sum of the consecutive parts of this size, each times its factor.
std::vector<double> weighed(const std::vector<double>& parts, std::size_t size,
                            const Row& factors) {
  std::vector<double> sum(size);
  for (std::size_t part = 0; part < parts.size() / size; ++part) {
    for (std::size_t i = 0; i < size; ++i) sum[i] += factors[part] * parts[part * size + i];
  }
  return sum;
}

}  // namespace

winograd::FilterPoints points_of(Filtering filter) {
  static constexpr double of_four[] = {0, 1, -1};
  static constexpr double of_six[] = {0, inner_point, -inner_point, outer_point, -outer_point};
  if (filter.points == 1) return {};
  return {filter.points == 4 ? std::span<const double>(of_four) : of_six, filter.outputs};
}

void pack_transformed(const Geometry& geometry, const Routines& routines,
                      const WinogradTiling& tiling, std::span<const double> weights,
                      std::byte* target) {
  const Factors along_d = factors_of(tiling.d);
  const Factors along_h = factors_of(tiling.h);
  const Index3 kernel = geometry.kernel();
  const int terms = geometry.in_channels * kernel.w;
  for (int block = 0; block < tiling.channels.count(); ++block) {
    const int rows = tiling.channels.channels(block);
    const std::size_t size = std::size_t{1} * terms * rows;
    const auto pack = [&](const std::vector<double>& matrix) {
      pack_product(target, routines, rows, terms, winograd_chain,
                   [&](int row, int term) { return matrix[term * rows + row]; });
    };
    const std::vector<double> taps = taps_of(geometry, weights, tiling.channels.first(block), rows);
    for (int h = 0; h < tiling.h.points; ++h) {
      const auto planes = weighed(taps, kernel.d * size, along_h[h]);
      for (int d = 0; d < tiling.d.points; ++d) pack(weighed(planes, size, along_d[d]));
    }
    if (has_pivot(tiling.d.points, tiling.h.points)) {
      constexpr Row ones{1, 1, 1, 1, 1, 1};
      pack(weighed(weighed(taps, kernel.d * size, ones), size, ones));
    }
  }
}

}  // namespace voxfuse::detail::host
