// The way of datasets to the device and back.
#pragma once

#include <iosfwd>
#include <string>

#include "cases/case_file.hpp"
#include "computation.hpp"
#include "device.hpp"
#include "hdf5/dataset.hpp"
#include "hdf5/input_file.hpp"
#include "hdf5/output_file.hpp"

namespace voxfuse::cli {

/// Writes a line unless there are none.
void warn_of_missing(const Dataset& dataset, std::int64_t missing, std::ostream& warnings);

/// Reads a dataset as `shape`, which has as many elements. Missing values get a line in `warnings`.
[[nodiscard]] DeviceArray load(const Dataset& dataset, const Shape& shape, ElementType type,
                               std::ostream& warnings);

/// The tensors of a case. Only the input is ever rounded to two bytes.
[[nodiscard]] Arrays load_case(const Dataset& input, const Shape& input_shape,
                               const Datasets& parameters, ElementType type,
                               std::ostream& warnings);

/// Row-major, and bfloat16 as float32.
void store(OutputFile& file, const std::string& dataset, const DeviceArray& array);

/// A dataset as the command line names it.
struct Location {
  std::string file;
  std::string dataset;  ///< empty if none was named
};

/// Splits "FILE:/path". A file whose own name has a colon in it is kept whole.
[[nodiscard]] Location parse_location(const std::string& text);

}  // namespace voxfuse::cli
