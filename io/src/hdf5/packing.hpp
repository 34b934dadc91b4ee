#pragma once

#include <limits>
#include <string>
#include <vector>

#include "hdf5/handle.hpp"

namespace voxfuse::io::detail {

/// Includes both ends.
struct Interval {
  double low = -std::numeric_limits<double>::infinity();
  double high = std::numeric_limits<double>::infinity();

  bool operator==(const Interval&) const = default;
};

/// netCDF's conventions for what a stored number means.
struct Packing {
  double scale = 1;
  double offset = 0;
  /// Added to a negative number, where a signed type holds unsigned values.
  double unsigned_shift = 0;
  /// These two are of the stored numbers, after that shift. A mark may be NaN.
  std::vector<Interval> marks{};
  Interval valid{};

  [[nodiscard]] bool has_valid_range() const { return valid != Interval{}; }
  [[nodiscard]] bool applies() const {
    return scale != 1 || offset != 0 || unsigned_shift != 0 || !marks.empty() || has_valid_range();
  }
  [[nodiscard]] bool is_missing(double stored) const;
  /// NaN for a missing value.
  [[nodiscard]] double decode(double stored) const;
};

/// From the attributes of a dataset of numbers. `name` is for messages.
[[nodiscard]] Packing read_packing(hid_t dataset, const std::string& name);

}  // namespace voxfuse::io::detail
