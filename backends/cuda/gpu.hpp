#pragma once

namespace voxfuse::detail::cuda {

/// What tile choice needs to know of the device.
struct Gpu {
  static constexpr double cycles_per_second = 1.7e9;
  /// For each value, where a warp's store writes only parts of sectors.
  static constexpr double lone_store_seconds = 6e-12;

  int multiprocessors;
  int scratch_bytes;  ///< of one team
};

}  // namespace voxfuse::detail::cuda
