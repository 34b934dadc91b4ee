// What becomes of a run's outputs. Every kind of run writes plain HDF5 in the model's order of
// axes, in any order and from any rank. Where that is not what was asked for, it is converted
// afterwards.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "boxes/box_output.hpp"
#include "files.hpp"
#include "scans/frame.hpp"

namespace voxfuse::cli {

/// Text on the root of an output file, which says what produced it.
using Attributes = std::map<std::string, std::string>;

struct Destination {
  struct Preview {
    std::string file;
    Dataset input;
    Shape shape;  ///< that the input is read as
  };

  std::string name{};
  Attributes attributes{};
  Frame frame{};  ///< of the first input
  bool compresses = false;
  std::optional<Preview> preview{};

  /// Throws unless it can take these. It comes before the work.
  void check(const OutputDatasets& datasets) const;
  /// As the file will have it.
  [[nodiscard]] Shape final_shape(const OutputDataset& dataset) const;
  /// Adds the attributes and the frame to the plain file.
  void describe(OutputFile& plain, const OutputDatasets& datasets) const;
  /// Once the plain file has all values.
  void deliver(ReservedFile& plain, const OutputDatasets& datasets) const;
};

/// Of a run that was whole. It adds any engine to the attributes.
void write_outputs(Destination destination, OutputDatasets datasets,
                   const Computation& computation);

}  // namespace voxfuse::cli
