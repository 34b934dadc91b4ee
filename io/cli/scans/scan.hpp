// An input as the command line names it: datasets or NIfTI files, with their axes in the order that
// a model or a layer takes.
#pragma once

#include <iosfwd>
#include <string>
#include <vector>

#include "commands.hpp"
#include "files.hpp"
#include "scans/frame.hpp"

namespace voxfuse::cli {

struct Scan {
  Dataset dataset;
  Frame frame;
  /// The dataset then has n, c and its voxel axes, in that order.
  bool has_named_axes = false;
};

/// What the reader of a scan needs.
struct ScanRequest {
  std::string name;  ///< of the dataset to take, if a location has no path
  bool may_take_only_one = true;
  std::size_t voxel_axes = 3;
  /// An HDF5 dataset without names for its axes has its channels last, if it ends in so many.
  std::int64_t last_channels = 0;
  bool heeds_tags = true;
};

/// Several locations are the channels of one input. Where they lie apart, `warnings` gets a line.
[[nodiscard]] Scan open_scan(const std::vector<Location>& locations, const ScanRequest& request,
                             const RunArguments& arguments, std::ostream& warnings);

}  // namespace voxfuse::cli
