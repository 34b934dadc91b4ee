// Datasets that read others in another order.
#pragma once

#include <cstddef>
#include <vector>

#include "hdf5/dataset.hpp"
#include "storage.hpp"

namespace voxfuse::cli {

/// In an `order`, an axis of one element that the dataset lacks.
inline constexpr std::size_t new_axis = Shape::max_rank;

/// Axis `i` of the result is axis `order[i]` of the dataset.
[[nodiscard]] Dataset transposed(const Dataset& dataset, const std::vector<std::size_t>& order);

/// One after another along the second axis. Their other extents must be equal.
[[nodiscard]] Dataset stacked(const std::vector<Dataset>& parts);

}  // namespace voxfuse::cli
