// The files that a dataset's values come from. HDF5 reads zeros, with no error, in place of a
// virtual dataset's missing source and past the end of a raw file.
#pragma once

#include <string>

#include "common/paths.hpp"
#include "hdf5/handle.hpp"

namespace voxfuse::io::detail {

/// Adds each file whose external link lies on the way to `path`.
void add_linking_files(hid_t location, const std::string& path, Paths& files);

/// Adds the file that holds the dataset, its raw files, and those of its virtual sources.
/// Throws if one is missing or too short. `name` is for messages.
void add_storage_files(hid_t dataset, const std::string& name, Paths& files);

/// Names the first filter of a dataset or its sources that this HDF5 lacks, and the way to get it.
[[nodiscard]] std::string missing_filter_of(hid_t dataset, const std::string& name);

}  // namespace voxfuse::io::detail
