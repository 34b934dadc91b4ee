// A model can compute exactly with an integer input only if it knows the range of its values.
#pragma once

#include "cases/case_file.hpp"
#include "computation.hpp"

namespace voxfuse::cli {

/// For commands that have no data: zeros and ones.
void assume_integer_ranges(Model& model);

/// Reads the datasets whose range matters, and refuses one that holds no whole numbers. All ranks
/// call it together.
void measure_integer_ranges(Model& model, const io::detail::Datasets& datasets);

}  // namespace voxfuse::cli
