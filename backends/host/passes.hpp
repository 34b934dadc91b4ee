// The float passes that have no convolution, on vectors.
#pragma once

#include "host/teams.hpp"

namespace voxfuse::detail {

struct MapArguments;
struct ResampleArguments;
struct ElementwiseArguments;

namespace host {

void launch_map(const Launcher& launcher, const std::string& label, const MapArguments& map);

/// Returns false, and launches nothing, if a row is too long for a slice's coordinates.
bool launch_elementwise(const Launcher& launcher, const std::string& label,
                        const ElementwiseArguments& elementwise);

/// Likewise, for two-byte tensors or a target whose columns are not neighbours.
bool launch_resample(const Launcher& launcher, const std::string& label,
                     const ResampleArguments& work);

}  // namespace host
}  // namespace voxfuse::detail
