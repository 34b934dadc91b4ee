// A tensor too large for the reference, given as a small block that repeats.
#pragma once

#include <array>
#include <cstdint>
#include <stdexcept>

#include "core/reference/array.hpp"

namespace voxfuse::test {

/// The first and the last period are the block's own, as a border changes them. All between repeat
/// its second. With a `stretch`, each index of the block stands for so many neighbours instead.
struct RepeatedAxis {
  int extent = 1;
  int block_extent = 1;
  int period = 1;
  int stretch = 1;
};

struct Repeated {
  Array block{};
  std::array<RepeatedAxis, 5> axes{};

  [[nodiscard]] Extents shape() const {
    return {axes[0].extent, axes[1].extent, axes[2].extent, axes[3].extent, axes[4].extent};
  }
};

struct Comparison {
  double error = 0;
  /// The elements that are off by more than the tolerance, in each eighth of the memory.
  std::array<double, 8> wrong{};
};

struct ShortOfMemory : std::runtime_error {
  using std::runtime_error::runtime_error;
};

}  // namespace voxfuse::test
