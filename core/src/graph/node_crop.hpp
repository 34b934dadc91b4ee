// What one node needs of its sources to compute a box of its value.
#pragma once

#include <cstdint>
#include <vector>

#include <voxfuse/detail/boxes.hpp>
#include "graph/node.hpp"

namespace voxfuse::detail {

struct NodeCrop {
  Box box;                 ///< what it computes, which holds what was wanted
  std::vector<Box> needs;  ///< of each source; empty for a part of a concatenation that it misses
  Node::Work work;
  std::vector<std::int64_t> traits{};  ///< all in `work` that depends on the box
};

/// With `may_wrap`, circular padding may ask for positions past the ends of its source.
NodeCrop crop_node(const Nodes& nodes, int index, const Box& wanted, bool may_wrap);

// window_crop.cpp. Each narrows a crop that has the wanted box, and needs all of its source.
void crop_convolution(NodeCrop& crop, const Shape& shape, bool may_wrap);
void crop_pool(NodeCrop& crop, const Shape& shape);

/// For each axis of a step's source, whether a result depends on all elements along it.
std::vector<bool> spanned_axes(const Step& step, std::size_t rank);

/// Axes of a reshape's source and target that hold the same elements. Each run starts with an axis
/// of more than one element, and no shorter runs would do.
struct ReshapedRun {
  std::size_t source_axis;
  std::size_t target_axis;
  std::int64_t elements;
};
std::vector<ReshapedRun> reshaped_runs(const Shape& source, const Shape& target);

}  // namespace voxfuse::detail
