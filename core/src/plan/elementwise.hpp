// Whether the elementwise kernel can run a map pass, and how. That depends on the strides and
// addresses of one `execute`, so nothing here allocates.
#pragma once

#include <optional>
#include <voxfuse/tensor.hpp>

#include "engines/device.hpp"
#include "kernel/elementwise_kernel.hpp"
#include "kernel/map_kernel.hpp"

namespace voxfuse::detail {

std::optional<ElementwiseTiling> tile_elementwise(const MapArguments& map, ElementType type,
                                                  const Device& device);

}  // namespace voxfuse::detail
