#pragma once

#include <string>

#include "run/shared_output.hpp"

namespace voxfuse::cli {

/// An output that all ranks have open in parallel HDF5. They make every call together.
class CollectiveFile {
 public:
  CollectiveFile(const SharedOutput& output, const Encoding& encoding);

  /// The ranks' boxes do not overlap, and may be empty. `values` holds just this rank's.
  void write(const OutputDataset& dataset, const Box& box, const void* values) const;
  void close();

 private:
  std::string name_;
  Encoding encoding_;
  Handle file_;
};

}  // namespace voxfuse::cli
