// Estimates a tiling's time, and shares out its items.
#pragma once

#include "cuda/pipelined/tiling.hpp"

namespace voxfuse::detail::cuda::pipelined {

/// Sets the tile's runs, the items, the teams and the times. False if there would be too many
/// items, or if it would take longer than `most_seconds`.
bool schedule(const Problem& problem, const Gpu& gpu, Tiling& tiling, double most_seconds);

/// The chains of one step of a pattern, for one part of the sum.
int chain_count(const Tiling& tiling, const Pattern& pattern, int channels);

double pass_seconds(const Tiling& tiling, const Epilogue& epilogue);

}  // namespace voxfuse::detail::cuda::pipelined
