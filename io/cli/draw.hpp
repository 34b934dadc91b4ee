// Random tensors, made on the device.
#pragma once

#include <string>

#include "device.hpp"

namespace voxfuse::cli {

/// `offset + scale * x`, with x uniform in [0, 1) or standard normal.
struct Distribution {
  bool normal = false;
  double scale = 1;
  double offset = 0;
};

/// Float32 values that depend only on the name and the position.
[[nodiscard]] DeviceArray draw(const std::string& name, const Shape& shape,
                               const Distribution& distribution);

}  // namespace voxfuse::cli
