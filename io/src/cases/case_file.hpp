// A case as an HDF5 file: the layer in the root attributes, the tensors in datasets.
#pragma once

#include <map>
#include <string>

#include "cases/case_spec.hpp"
#include "hdf5/dataset.hpp"
#include "hdf5/input_file.hpp"
#include "hdf5/output_file.hpp"

namespace voxfuse::io::detail {

[[nodiscard]] CaseSpec read_case_spec(const InputFile& file);
void write_case_spec(OutputFile& file, const CaseSpec& spec);

[[nodiscard]] Dataset open_case_input(const InputFile& file);

using Datasets = std::map<std::string, Dataset>;

/// The weight, the bias if there is one, and every tensor that a step names, but for the input.
[[nodiscard]] Datasets open_parameters(const InputFile& file, const CaseSpec& spec);

/// The root attributes and the datasets that play no part in the case.
[[nodiscard]] Names unused_names(const InputFile& file, const Datasets& parameters);

}  // namespace voxfuse::io::detail
