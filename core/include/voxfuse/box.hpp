#pragma once

#include <voxfuse/shape.hpp>

namespace voxfuse {

/// A part of a tensor. Both lists have one entry for each of its axes.
struct Box {
  Shape start{};
  Shape extents{};

  bool operator==(const Box&) const = default;
};

}  // namespace voxfuse
