// How teams share a weight's gradient on tensor cores, and where they stage its two factors.
#pragma once

#include <optional>

#include "cuda/gpu.hpp"
#include "engines/correlator.hpp"

namespace voxfuse::detail::cuda {

/// Along one axis, a box's values lie in runs, so that at any stride each tap finds those of
/// neighbouring voxels side by side. A run serves one phase of the stride, or else one tap.
struct StagedRuns {
  Divider stride;
  int dilation;
  int padding;
  bool by_phase;
  Divider length;
  int cells;

  /// In the tensor, for a box that starts at this output.
  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION int position_of(int cell, int origin) const {
    const auto [run, along] = length(cell);
    return (origin + along) * stride.divisor() + (by_phase ? run : run * dilation) - padding;
  }

  /// For the box's first voxel.
  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION int cell_of(int tap) const {
    if (!by_phase) return tap * length.divisor();
    const auto [shift, phase] = stride(tap * dilation);
    return phase * length.divisor() + shift;
  }
};

/// An entry of scratch is an octet: eight channels of one cell, in two bytes each.
struct StagedFactor {
  StagedRuns d;
  StagedRuns h;
  StagedRuns w;
  RowMajor numbering;
  int cells;
  int pitch;  ///< from one octet to the next; past the cells, entries are zero
  int octets;
  int first;  ///< its entry

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION int number_of(Index3 cell) const {
    return (cell.d * h.cells + cell.h) * w.cells + cell.w;
  }
};

/// A tile is the sums of a team's output channels with one octet of inputs at one tap. Narrow
/// groups are bundled as if they were one, and the sums that cross them are dropped.
struct MmaCorrelationTiling {
  static constexpr int octet = 8;
  static constexpr int entry_bytes = 16;
  static constexpr int team_rows = 32;
  static constexpr int warp_pairs = 7;  ///< of tiles, whose totals fill half of the registers
  static constexpr int team_tiles = 2 * warp_pairs * team_warps;
  static constexpr int header_bytes = 256;  ///< for the tiles' offsets
  static constexpr int chain_voxels = warp_size;
  static constexpr int staged_at_once = 2;  ///< a thread's cells, and octets of each
  /// A sum in float takes no more terms than this.
  static constexpr int most_terms = 256;

  /// Of bfloat16, into which values are cut. With one, both factors stay in their two-byte type.
  int pieces;
  int piece_entries;
  StagedFactor outputs;
  StagedFactor inputs;
  Index3 box;
  RowMajor boxes;
  Divider sample_boxes;
  int box_count;  ///< of all samples
  int chains;     ///< in a box

  int groups;
  int bundled;           ///< groups
  Divider out_channels;  ///< of a group
  Divider in_channels;
  RowMajor kernel;
  int taps;
  Divider team_taps;
  Divider tap_blocks;
  Divider octet_blocks;
  Divider row_blocks;
  Divider bundles;
  int parts;
  int teams;
  int scratch_bytes;

  /// Of the totals, as they pass through scratch in the weight's order.
  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION int columns() const {
    return inputs.octets * octet * team_taps.divisor();
  }
};

/// Nothing for float64, or if no box fits scratch.
std::optional<MmaCorrelationTiling> tile_correlation(const Gpu& gpu,
                                                     const CorrelationProblem& problem);

}  // namespace voxfuse::detail::cuda
