// Tiles for the passes that have no convolution, and the pooling of any pass.
#pragma once

#include <optional>
#include <voxfuse/tensor.hpp>

#include "engines/boxing.hpp"
#include "engines/device.hpp"
#include "kernel/elementwise_kernel.hpp"
#include "kernel/map_kernel.hpp"
#include "kernel/window_kernel.hpp"

namespace voxfuse::detail {

/// Nothing if the demands do not fit team scratch.
std::optional<MapTiling> tile_map(const PerAxis<int>& extents, ElementType type,
                                  const Demands& demands);

WindowTiling tile_windows(const PerAxis<WindowAxis>& axes, bool of_partials);

/// The runs along w that a pass of its own should join before this window of partials is merged.
/// Nothing if one pass is as quick.
std::optional<WindowAxis> runs_to_join(const PerAxis<WindowAxis>& window);

/// For slices that were made for this window.
Pooling make_pooling(const SliceLayout& slices, Index3 window, Index3 outputs);

/// Nothing unless the elementwise kernel can run this map pass. That depends on the strides and
/// addresses of one `execute`, so it does not allocate.
std::optional<ElementwiseArguments> as_elementwise(const MapArguments& map, ElementType type,
                                                   const Device& device);

}  // namespace voxfuse::detail
