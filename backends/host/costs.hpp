// What the host engines' stages cost, in cycles of a core with two multiply-add units. Nothing here
// depends on the number of threads, so neither do tiles or results.
#pragma once

#include <algorithm>
#include <cmath>

#include "host/staged_tile.hpp"

namespace voxfuse::detail::host {

inline constexpr double cycles_per_second = 3.5e9;
/// Most of the second cache of a recent server core.
inline constexpr double cached_floats = 160 << 10;

inline double product_cycles(const Routines& routines, int rows, std::int64_t vectors, double terms,
                             int chain) {
  const auto row_tiles = static_cast<double>(divide_up(rows, routines.tile_rows));
  const auto vector_tiles = static_cast<double>(
      divide_up(vectors, routines.tile_vectors(next_share(rows, routines.tile_rows))));
  const double height = rows / row_tiles;
  const double width = static_cast<double>(vectors) / vector_tiles;
  constexpr double latency = 4;
  // Most vectors straddle two cache lines, and so take both load units.
  const double loads = width + (height + 1) / 2;
  const double term = std::max({height * width / 2, loads, latency}) + loads / 10;
  return row_tiles * vector_tiles *
         (terms * term + std::max(std::ceil(terms / chain), 1.0) * (1.5 * height * width + 25));
}

/// Of one channel. A stretch of memory costs some lines more, until the prefetcher has found it.
inline double staging_cycles(const StagedShape& shape, int lanes, bool has_whole_rows) {
  const auto rows = static_cast<double>(shape.planes * shape.rows);
  const double copying =
      shape.runs * (5 + 2.0 * std::min(shape.step, lanes) * divide_up(shape.run_length, lanes));
  const double reading = shape.run_length * std::min(shape.step, line_floats) / 5.0;
  return rows * (copying + reading + (has_whole_rows ? 0 : 40)) +
         60.0 * static_cast<double>(shape.planes);
}

/// Of one channel of a slice, with a short tail and a store.
inline double finishing_cycles(Index3 box, int lanes, bool has_whole_rows) {
  const double row = 4 + 4.0 * divide_up(box.w, lanes) + box.w / 4.0 + (has_whole_rows ? 0 : 30);
  return box.d * (box.h * row + 60) + 100;
}

/// Allows for scratch that spills from the cache, and for cores that idle at the end of a pass.
inline double pass_cycles(double team_cycles, double teams, double touched_floats) {
  constexpr double idle_teams = 1.5;
  const double spilling = 1 + 0.2 * std::max(std::log2(touched_floats / cached_floats), 0.0);
  return (team_cycles + 1000) * spilling * (teams + idle_teams);
}

}  // namespace voxfuse::detail::host
