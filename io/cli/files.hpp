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
void warn_of_missing(const io::detail::Dataset& dataset, std::int64_t missing,
                     std::ostream& warnings);

/// Reads a dataset as `shape`, which has as many elements. Missing values get a line in `warnings`.
[[nodiscard]] DeviceArray load(const io::detail::Dataset& dataset, const Shape& shape,
                               Precision precision, std::ostream& warnings);

/// The tensors of a case. Only the input is ever rounded to two bytes.
[[nodiscard]] Arrays load_case(const io::detail::Dataset& input, const Shape& input_shape,
                               const io::detail::Datasets& parameters, Precision precision,
                               std::ostream& warnings);

/// Row-major, and bfloat16 as float32.
void store(io::detail::OutputFile& file, const std::string& dataset, const DeviceArray& array);

/// Whole numbers, as int64.
void store_indices(io::detail::OutputFile& file, const std::string& dataset,
                   const DeviceArray& array);

/// Writes /output, with attributes that say what produced it.
void write_result(const io::detail::Path& file, const Computation& computation,
                  const std::string& case_file, const std::string& input);

}  // namespace voxfuse::cli
