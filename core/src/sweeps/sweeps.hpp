// Decides which values of a graph are stored whole. A sweep computes some of them, block by block,
// from those of earlier sweeps.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "graph/crop.hpp"
#include "sweeps/volume_axes.hpp"

namespace voxfuse::detail {

struct Sweep {
  /// Values to store, `OutputPort`s and `Summary`s. All have the same extents along their volume
  /// axes, where a `Summary` has those of its source. With none, the sweep is one block.
  std::vector<int> targets;
  /// Inputs, constants, and the targets of earlier sweeps. It is what a `Crop` takes.
  std::vector<bool> is_given;

  bool operator==(const Sweep&) const = default;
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

  /// The value whose box says what part of a target is wanted: for a `Summary`, its source.
  [[nodiscard]] int boxed(int target) const {
    return nodes[target].is<Summary>() ? nodes[target].sources[0] : target;
  }
  /// Of that value along d, h and w, with 1 for an axis that it lacks.
  [[nodiscard]] std::array<std::int64_t, 3> extents_of(int target) const;
};

/// The source of a layer with circular padding is always given. So is a volume from which a node
/// other than a `Summary` makes a value with no volume axes. Only values of `graph` are stored.
Sweeps plan_sweeps(const Nodes& graph, const SweepRules& rules);

}  // namespace voxfuse::detail
