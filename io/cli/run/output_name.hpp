#pragma once

#include "common/paths.hpp"

namespace voxfuse::cli {

/// Throws unless an HDF5 file can be written there, is none of `inputs`, and would not pass for
/// another format by its suffix.
void check_output_name(const io::detail::Path& file, const io::detail::Paths& inputs);

}  // namespace voxfuse::cli
