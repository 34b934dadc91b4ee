// From the `--input` options to a model's scans.
#pragma once

#include <map>
#include <string>

#include "scans/scan.hpp"

namespace voxfuse::cli {

using Scans = std::map<std::string, Scan>;

/// Whether the run needs to know which axes are the channels, and so gives (n, c, d, h, w) even for
/// a model that has them last.
[[nodiscard]] bool needs_channels_first(const Model& model, const RunArguments& arguments);

[[nodiscard]] Scans open_scans(const Model& model, const RunArguments& arguments,
                               std::ostream& warnings);

}  // namespace voxfuse::cli
