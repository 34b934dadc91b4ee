// The float passes that have no convolution, on vectors.
#pragma once

#include "host/teams.hpp"

namespace voxfuse::detail {

struct MapArguments;
struct StreamArguments;

namespace host {

void launch_map(const Launcher& launcher, const std::string& label, const MapArguments& map);

/// Returns false, and launches nothing, if a row is too long for a block's coordinates.
bool launch_stream(const Launcher& launcher, const std::string& label,
                   const StreamArguments& stream);

}  // namespace host
}  // namespace voxfuse::detail
