#pragma once

namespace voxfuse::detail::cuda {

/// What tile choice needs to know of the device.
struct Gpu {
  static constexpr double cycles_per_second = 1.7e9;

  int multiprocessors;
  int scratch_bytes;  ///< of one team
};

}  // namespace voxfuse::detail::cuda
