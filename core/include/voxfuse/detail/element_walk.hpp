#pragma once

#include <cstdint>
#include <functional>
#include <voxfuse/tensor.hpp>

namespace voxfuse::detail {

/// A tensor's axes from the fastest to the slowest, with contiguous ones joined.
struct ElementWalk {
  void* data = nullptr;
  ElementType type = ElementType::float32;
  std::int64_t count = 0;
  int rank = 0;
  std::int64_t extents[Shape::max_rank]{};
  std::int64_t strides[Shape::max_rank]{};
};

using FunctorPass = std::function<void(const ElementWalk&)>;

}  // namespace voxfuse::detail
