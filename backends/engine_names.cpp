#include "engines/device.hpp"

namespace voxfuse::detail {

std::span<const std::string_view> known_engines() {
  static constexpr std::string_view names[] = {"portable",       "pointwise", "stencil",  "tiled",
                                               "tiled_winograd", "simd",      "winograd", "mma",
                                               "thin",           "banded",    "pipelined"};
  return names;
}

}  // namespace voxfuse::detail
