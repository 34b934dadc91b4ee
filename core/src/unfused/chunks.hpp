// Winograd's filter along h around another engine, which multiplies the eight points as groups of
// an ordinary layer. The points pass through the workspace:
//
//   input --spread--> points --inner engine--> products --collect--> slices
//
// A *band* is one filter's rows of one sample. Bands are independent, so they go a chunk at a time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "tiled/tiling.hpp"

namespace voxfuse::detail::unfused {

inline constexpr std::int64_t most_workspace_bytes = 256'000'000;

struct Chunks {
  int bands = 0;  ///< of all samples
  int chunk_bands = 0;
  Divider sample_bands{};
  /// The inner layer's depth counts bands. If not, its h does, which lets it fold planes.
  bool bands_are_planes = false;
  /// Without their addresses, and seen as (point, channel, d, band, w).
  TensorRef points{};
  TensorRef products{};

  [[nodiscard]] int count() const { return divide_up(bands, chunk_bands); }
  [[nodiscard]] std::int64_t products_start() const { return tiled::filter_points * points.n; }
  [[nodiscard]] std::size_t bytes() const {
    return (products_start() + tiled::filter_points * products.n) * sizeof(float);
  }
  /// The points or the products, as the inner layer sees them.
  [[nodiscard]] TensorRef inner(const TensorRef& tensor) const;
};

/// It keeps the weights of the points, and the plain ones for its fallback.
bool has_heavy_weights(const Geometry& geometry);

/// Nothing if one band outgrows the workspace.
std::optional<Chunks> chunks_of(const Geometry& geometry, bool bands_are_planes, std::size_t room);

Geometry inner_geometry(const Geometry& geometry, const Chunks& chunks);

std::vector<double> inner_weights(const Geometry& geometry, std::span<const double> weights);

/// The boxes in which products are collected, each one band high.
std::optional<tiled::Tiling> collecting_tiling(const Problem& problem, const tiled::Layer& layer,
                                               int scratch_limit);

}  // namespace voxfuse::detail::unfused
