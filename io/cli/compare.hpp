// The error of a result, measured on the device.
#pragma once

#include "device.hpp"

namespace voxfuse::cli {

/// Both are infinite if a NaN or an infinity stands in one array and not in the other.
struct Difference {
  double rms = 0;  ///< norm of the difference, over the reference's norm
  double max = 0;  ///< largest difference, over the reference's largest magnitude (1 if that is 0)
};

struct Norms {
  double largest = 0;
  double euclidean = 0;
};

/// From the norms of the differences, and those of the reference's finite values.
[[nodiscard]] Difference difference_of(const Norms& error, const Norms& size, std::int64_t count);

/// `reference` is float64 and has as many elements as `values`.
[[nodiscard]] Difference compare(const DeviceArray& values, const DeviceArray& reference);

}  // namespace voxfuse::cli
