// The part of a graph that computes some boxes of its values from boxes of earlier ones.
#pragma once

#include <cstdint>
#include <vector>

#include <voxfuse/detail/boxes.hpp>
#include "graph/node.hpp"

namespace voxfuse::detail {

/// A box of one node's value. Of a `Summary`, it is the box of its source that is summarised.
struct Part {
  int node;
  Box box;
};

/// Adds the slices that give this box of a value.
int add_box(Nodes& nodes, int value, const Box& box);

/// Any node can be cropped. Along an axis that it cannot be cut on, it needs all of its source.
class Crop {
 public:
  /// Follows the sources of the wanted parts, none of them empty, back to values that are given.
  /// Inputs and constants always are. Keeps a reference to the nodes.
  Crop(const Nodes& nodes, const std::vector<bool>& is_given, std::vector<Part> wanted);

  /// One box of each given value that is needed, by rising node. Under circular padding a box may
  /// pass the ends of an axis, where the value repeats.
  [[nodiscard]] const std::vector<Part>& reads() const { return reads_; }
  /// Likewise of the values between, and of the wanted ones.
  [[nodiscard]] const std::vector<Part>& computed() const { return computed_; }
  [[nodiscard]] const std::vector<Part>& wanted() const { return wanted_; }
  /// Twice the multiplications of its convolutions.
  [[nodiscard]] double flops() const;
  /// Equal for two crops of the same values if `add_to` adds the same nodes.
  /// Without its taps, which may differ at every place, a resize still takes the same memory.
  [[nodiscard]] std::vector<std::int64_t> signature(bool with_taps = true) const;

  /// `values` are nodes of `target` that hold `reads()`. Returns those that hold `wanted()`.
  std::vector<int> add_to(Nodes& target, const std::vector<int>& values) const;

 private:
  const Nodes* nodes_;
  std::vector<Part> wanted_;
  std::vector<Part> reads_;
  std::vector<Part> computed_;
  std::vector<NodeCrop> crops_;  ///< of the computed parts
};

}  // namespace voxfuse::detail
