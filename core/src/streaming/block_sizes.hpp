// The sizes of block that are worth trying for a sweep, and what each would cost.
#pragma once

#include <vector>

#include "streaming/sweep_part.hpp"

namespace voxfuse::detail {

struct BlockSize {
  Edges edges;
  Footprint guess;  ///< made without planning a block, and mostly too low
  double seconds;   ///< of the whole sweep
  /// Whether Winograd's engines may run. They save products, but pack several times the weights for
  /// each class of block.
  bool transforms = false;
};

/// From one block down to the smallest, and with transformed weights too where those pay. They do
/// not depend on the budget, so a larger one has all the choices of a smaller one.
std::vector<BlockSize> block_sizes_for(const SweepPart& part);

/// The ways to divide a graph into sweeps that are worth comparing.
std::vector<SweepRules> sweep_rules_for(const Device& device);

}  // namespace voxfuse::detail
