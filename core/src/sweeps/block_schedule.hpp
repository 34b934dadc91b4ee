// Plans a crop as a network of its own, which `Runner::run` then runs on any block like it.
#pragma once

#include <memory>
#include <vector>

#include "graph/crop.hpp"
#include "network/scheduling.hpp"

namespace voxfuse::detail {

/// Blocks store values that one plan keeps in float, such as a norm's source. So only a mode that
/// allows it has them in two bytes.
ElementType inner_type_in_blocks(ElementType type, Math math);

/// `type` is that of the graph's inputs. Its inputs are `crop.reads()` and its outputs
/// `crop.wanted()`, in order, each of its own type and strides. That of a `Summary` is row-major
/// (1, n, c, 4) in the arithmetic's type, both where it is written and where it is read.
/// `options.outputs` is ignored.
NetworkSchedule schedule_block(const std::shared_ptr<const Device>& device, const Crop& crop,
                               ElementType type, const std::vector<TensorSpec>& reads,
                               const std::vector<TensorSpec>& writes,
                               const NetworkOptions& options);

}  // namespace voxfuse::detail
