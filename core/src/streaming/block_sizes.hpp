// The sizes of block that are worth trying for a sweep, and what each would cost.
#pragma once

#include <vector>

#include "streaming/sweep_part.hpp"

namespace voxfuse::detail {

struct BlockSize {
  Edges edges;
  Footprint guess;  ///< made without planning a block, and mostly too low
  double seconds;   ///< of the whole sweep
};

/// From one block down to the smallest. They do not depend on the budget, so whatever runs within
/// one budget runs within a larger one.
std::vector<BlockSize> block_sizes_for(const SweepPart& part);

/// The ways to divide a graph into sweeps that are worth comparing.
std::vector<SweepRules> sweep_rules_for(const Device& device);

}  // namespace voxfuse::detail
