// The pointwise engine's choice of box, and its weights.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engines/engine.hpp"

namespace voxfuse::detail::pointwise {

struct Tiling {
  static constexpr int few_rows = 4;
  static constexpr int most_rows = 16;
  /// A thread's neighbours along w.
  static constexpr int voxels = 4;

  Boxes boxes{};
  int in_channels = 0;
  int out_channels = 0;
  int rows = 0;  ///< `few_rows` or `most_rows`
  int slice_pitch = 0;
  int teams = 0;
  int scratch_bytes = 0;
};

/// Why the engine cannot serve this layer; empty if it can.
std::string refusal_of(const Problem& problem);

/// Nothing if no box fits scratch and meets the demands.
std::optional<Tiling> choose_tiling(const Problem& problem, int scratch_limit);

/// Beside the time of its traffic, which the planner adds.
double estimate_seconds(const Tiling& tiling, const Problem& problem, const DeviceFacts& device,
                        bool on_host);

/// Floats as [in channel][row].
std::vector<std::byte> pack(const Tiling& tiling, const Geometry& geometry,
                            std::span<const double> weights);

}  // namespace voxfuse::detail::pointwise
