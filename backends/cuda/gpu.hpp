#pragma once

#include "kernel/machine.hpp"

namespace voxfuse::detail::cuda {

inline constexpr int warp_size = 32;
inline constexpr int team_warps = gpu_team_size / warp_size;

/// What tile choice needs to know of the device.
struct Gpu {
  static constexpr double cycles_per_second = 1.7e9;
  /// For each value, where a warp's store writes only parts of sectors.
  static constexpr double lone_store_seconds = 6e-12;

  int multiprocessors;
  int scratch_bytes;  ///< of one team
};

}  // namespace voxfuse::detail::cuda
