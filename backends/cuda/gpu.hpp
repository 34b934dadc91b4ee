#pragma once

#include "kernel/machine.hpp"

namespace voxfuse::detail::cuda {

inline constexpr int warp_size = 32;
inline constexpr int team_warps = gpu_team_size / warp_size;
/// Of a warpgroup, which issues `wgmma` as one.
inline constexpr int group_threads = 128;
inline constexpr int group_warps = group_threads / warp_size;

/// What tile choice needs to know of the device.
struct Gpu {
  static constexpr double cycles_per_second = 1.7e9;
  /// For each value, where a warp's store writes only parts of sectors.
  static constexpr double lone_store_seconds = 6e-12;
  static constexpr double slice_seconds = 1.2e-12;  ///< for each value that is pooled in scratch

  int multiprocessors;
  int scratch_bytes;  ///< of one team
  /// Of a team that has a multiprocessor to itself.
  int large_scratch_bytes = 0;
  double bytes_per_second = 0;  ///< that a copy reaches
};

}  // namespace voxfuse::detail::cuda
