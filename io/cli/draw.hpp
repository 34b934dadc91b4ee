// Random tensors, made on the device.
#pragma once

#include <array>
#include <string>

#include "device.hpp"

namespace voxfuse::cli {

/// Inputs as scans and simulations have them. docs/command-line.md has the formulas.
enum class Field { noise, masked, ct, pulse, front, sparse, lognormal, land };
inline constexpr std::array field_names{"noise", "masked", "ct",        "pulse",
                                        "front", "sparse", "lognormal", "land"};

/// `offset + scale * x`, with x standard normal, or else a field over the last three axes.
struct Distribution {
  bool normal = false;
  double scale = 1;
  double offset = 0;
  Field field = Field::noise;
};

/// Float32 values that depend only on the name and the position.
[[nodiscard]] DeviceArray draw(const std::string& name, const Shape& shape,
                               const Distribution& distribution);

}  // namespace voxfuse::cli
