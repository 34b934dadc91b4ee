// What a back end tells of its device, for the choice of tiles and for estimates.
#pragma once

#include <algorithm>
#include <bit>

namespace voxfuse::detail {

struct DeviceFacts {
  /// Its memory is then the host's, even where Kokkos keeps the two apart, as on SYCL.
  bool is_cpu;
  /// A host has one, so that no result depends on its threads.
  int multiprocessors;
  double cycles_per_second;
  double bytes_per_second;  ///< that a copy reaches
  int scratch_bytes;        ///< of one team
  /// Of all teams on a multiprocessor.
  int shared_scratch_bytes;

  /// For each value of a step such as gelu.
  [[nodiscard]] double function_seconds() const {
    constexpr double cycles = 0.135;  // of a multiprocessor, on an H200
    return cycles / total_cycles_per_second();
  }
  /// Of all multiprocessors together.
  [[nodiscard]] double total_cycles_per_second() const {
    return multiprocessors * cycles_per_second;
  }
  /// About so many for each multiprocessor. A power of two, so that similar GPUs choose alike.
  [[nodiscard]] int in_all(int each) const {
    return static_cast<int>(std::bit_floor(static_cast<unsigned>(each * multiprocessors)));
  }
};

/// What a copy reaches of a memory that moves data twice a cycle. A GPU that shares the host's
/// memory may report none, and gets a laptop's.
inline double copied_bytes_per_second(double kilohertz, double bus_bits) {
  constexpr double reached_share = 0.75;
  return std::max(reached_share * 2e3 * kilohertz * bus_bits / 8, 5e10);
}

}  // namespace voxfuse::detail
