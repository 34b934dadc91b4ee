// The filters, such as compressors, that HDF5 loads from plugins.
#pragma once

#include <string>

#include "hdf5/handle.hpp"

namespace voxfuse::io::detail {

/// Loads what plugins need and do not load themselves.
void prepare_filters();

/// Names the first filter in a dataset's creation properties that this HDF5 lacks, and the way to
/// get it. Empty if there is none.
[[nodiscard]] std::string describe_missing_filter(hid_t creation);

}  // namespace voxfuse::io::detail
