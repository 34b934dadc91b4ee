// A frame in HDF5: `element_size_um` as Fiji has it, `affine`, ilastik's `axistags`, and dimension
// scales, which are netCDF's coordinates.
#pragma once

#include <string>
#include <vector>

#include "hdf5/output_file.hpp"
#include "scans/frame.hpp"

namespace voxfuse::cli {

/// A letter for each axis. Empty if the dataset has no tags.
[[nodiscard]] std::string tagged_axes(const Dataset& dataset);

/// Given which of the dataset's axes are those of its voxels.
[[nodiscard]] Frame read_frame(const Dataset& dataset, const std::vector<std::size_t>& axes);

/// For datasets of the file whose last axes are the voxels. They have channels before those, unless
/// they hold labels.
struct FramedDataset {
  std::string name;
  Shape shape;
  bool has_channels;
};
void write_frame(OutputFile& file, const std::vector<FramedDataset>& datasets, const Frame& frame);

}  // namespace voxfuse::cli
