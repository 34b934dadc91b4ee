// The tiles of the correlator for any tensor cores.
#pragma once

#include <optional>

#include "cuda/correlation/blocks.hpp"

namespace voxfuse::detail::cuda {

struct MmaCorrelationTiling : CorrelationBlocks {
  static constexpr int team_rows = 32;
  static constexpr int warp_pairs = 7;  ///< of tiles, whose totals fill half of the registers
  static constexpr int team_tiles = 2 * warp_pairs * team_warps;
  static constexpr int header_bytes = 256;  ///< for the tiles' offsets
  static constexpr int chain_voxels = warp_size;
  static constexpr int staged_at_once = 2;  ///< a thread's cells, and octets of each

  /// Of bfloat16, into which values are cut. With one, both factors stay in their two-byte type.
  int pieces;
  int chains;  ///< in a box

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION int first_box(int part) const {
    const int each = box_count / parts;
    return part * each + lesser(part, box_count - each * parts);
  }
};

/// Nothing for float64, or if no box fits scratch.
std::optional<MmaCorrelationTiling> tile_correlation(const Gpu& gpu,
                                                     const CorrelationProblem& problem);

}  // namespace voxfuse::detail::cuda
