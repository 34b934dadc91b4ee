// Decides which values of a graph are stored whole. A sweep computes some of them, block by block,
// from those of earlier sweeps.
#pragma once

#include <vector>

#include "blocks/crop.hpp"
#include "blocks/volume_axes.hpp"

namespace voxfuse::detail {

struct Sweep {
  /// Values to store, `OutputPort`s and `Summary`s. All have the same extents along their volume
  /// axes, where a `Summary` has those of its source. With none, the sweep is one block.
  std::vector<int> targets;
  /// Inputs, constants, and the targets of earlier sweeps. It is what a `Crop` takes.
  std::vector<bool> is_given;
};

struct SweepRules {
  /// The most layers with a halo from a given value to a target.
  int depth = 1;
  /// A value that a later sweep needs is computed again if that takes fewer flops than this for
  /// each of its bytes. Otherwise it is stored.
  double flops_per_byte = 0;
};

struct Sweeps {
  Nodes nodes;  ///< with their statistics split
  std::vector<VolumeAxes> axes;
  std::vector<Sweep> list;
};

/// The source of a layer with circular padding is always given.
Sweeps plan_sweeps(const Nodes& graph, const SweepRules& rules);

}  // namespace voxfuse::detail
