#pragma once

#include <string>
#include <vector>

#include "hdf5/handle.hpp"

namespace voxfuse::io::detail {

/// netCDF's conventions for what a stored number means.
struct Packing {
  double scale = 1;
  double offset = 0;
  /// Added to a negative number, where a signed type holds unsigned values.
  double unsigned_shift = 0;
  std::vector<double> fill_values{};

  [[nodiscard]] bool applies() const {
    return scale != 1 || offset != 0 || unsigned_shift != 0 || !fill_values.empty();
  }
  [[nodiscard]] bool is_missing(double stored) const;
  /// NaN for a missing value.
  [[nodiscard]] double decode(double stored) const;
};

/// From the attributes of a dataset of numbers. `name` is for messages.
[[nodiscard]] Packing read_packing(hid_t dataset, const std::string& name);

}  // namespace voxfuse::io::detail
