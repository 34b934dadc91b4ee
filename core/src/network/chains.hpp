// Decides which nodes run together. It looks at the graph alone, not at memory.
#pragma once

#include <functional>
#include <map>
#include <vector>

#include "graph/node.hpp"

namespace voxfuse::detail {

/// A norm and the steps after it that one table of `Affine` can stand for. Its statistics are taken
/// where its source is made, and the table is applied by whatever reads it.
struct TabledNorm {
  std::vector<int> nodes;  ///< from the norm on
  bool is_lazy = false;    ///< all readers apply the table as they load, so it is never stored
};

/// What one plan runs: a convolution, a step or the end of a tabled norm, and then steps. Only the
/// value of the last node is read outside it.
struct Chain {
  struct Link {
    int node;
    int source;
    int operand = -1;
  };

  std::vector<Link> links;
  int summary = -1;  ///< a node that it runs too, on its last value
};

struct Fusion {
  std::vector<std::vector<int>> readers;
  std::vector<bool> is_needed;
  /// Both by their last node.
  std::map<int, TabledNorm> norms;
  std::map<int, Chain> chains;
};

/// Whether a convolution, given by its index, should apply a norm as it loads. The flag says that a
/// pass of the norm's own could not work in place.
using AppliesPrologue = std::function<bool(int, bool)>;

Fusion fuse(const Nodes& nodes, const AppliesPrologue& applies_prologue);

}  // namespace voxfuse::detail
