// The wgmma engine's kernels, and its choice among them and their tiles.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "cuda/gpu.hpp"
#include "cuda/split/drift.hpp"
#include "cuda/wgmma/jobs.hpp"
#include "cuda/wgmma/strips.hpp"

namespace voxfuse::detail::cuda {

/// What a kernel spends its registers on.
struct WgmmaShape {
  bool rounds;     ///< multiplies the hi halves alone
  bool one_stage;  ///< a job's lines fit one tile, so no sums are alive while it is staged
  int columns;     ///< of an instruction
  int items;       ///< (line, position) pairs that a thread holds while the team finds the scale
  int batch;       ///< items between two branches, which hide each other's latencies
  int prefetched;  ///< fragments of weights that load while as many are multiplied
  int teams;       ///< on a multiprocessor

  /// One quad more than the columns, as `detail::slice_pitch`.
  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION constexpr int slice_pitch(int pair) const {
    return pair * columns + 4;
  }
  /// Slices are finished so many rows at a time, as scratch allows.
  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION constexpr int round_rows() const {
    return columns > 136 ? block_rows / 2 : block_rows;
  }
};

/// 136 columns are four rows of 32 cells with their halo. Without rounding, a sum over stages
/// needs a second set of accumulators. With it, 256 columns halve the traffic of weights.
inline constexpr WgmmaShape wgmma_shapes[] = {{false, true, 136, 10, 2, 4, 4},
                                              {false, false, 136, 12, 4, 9, 2},
                                              {true, true, 136, 10, 2, 4, 4},
                                              {true, false, 136, 7, 4, 5, 3},
                                              {true, false, 256, 10, 5, 6, 2}};

struct WgmmaTiling {
  /// Tensor cores truncate as they add, so sums move to ordinary registers after so many steps.
  static constexpr int max_chain_steps = safe_chain_steps;
  /// With one stage they would move to local memory, so they stay unless the chain `drifts`.
  static constexpr int max_single_steps = 36;
  static constexpr int max_sources = 16;
  /// A warp turns its sums around in pieces of 8 channels and 32 voxels, with padded rows.
  static constexpr int piece_floats = 8 * 40;

  Strips strips{};
  int shape = 0;  ///< indexes `wgmma_shapes`
  RowChoice rows{};
  int in_channels = 0;   ///< of one group
  int out_channels = 0;  ///< of one group
  Divider groups{};

  int channel_parts = 0;  ///< slices along the channels of one group
  int places = 0;

  // What a team computes: `team_jobs` jobs in each of `stack` planes.
  int split_k = 1;
  int job_blocks = 1;
  int team_jobs = 1;
  Divider job_teams{};
  int stack = 1;
  Divider stacks{};
  bool stacks_first = false;  ///< in the order of teams, as a whole plane would leave the cache

  // What it stages.
  Index3 sources[max_sources]{};  ///< the offsets for which it looks up each position
  int source_count = 0;
  Divider positions{};  ///< in a line
  int job_lines = 0;    ///< at most
  int stage_lines = 0;
  int tile_items = 0;
  int stages = 0;            ///< at most
  bool lines_first = false;  ///< neighbouring threads load neighbouring lines: channels-last

  int job_steps = 0;  ///< at most

  // Scratch, in bytes: the warps' places and magnitudes, a job's header (see tables.hpp),
  // where slots and positions lie, and the tile. Then come the pieces and where
  // columns lie, or the slices, which may also lie on the tile.
  static constexpr int places_bytes = 192;
  static constexpr int header_start = places_bytes + 32;
  int header_bytes = 0;
  int warps_start = 0;
  int slots_start = 0;
  int terms_start = 0;
  int sources_start = 0;
  int positions_start = 0;
  int tile_start = 0;
  int tile_end = 0;
  int columns_start = 0;
  int slice_start = 0;

  int direct_bytes = 0;
  int sliced_bytes = 0;

  int teams = 0;
  double seconds = 0;

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION int line_entries() const {
    return rows.narrow ? line_slots : 1;
  }
  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION int slot_count() const {
    return stages * stage_lines * line_entries();
  }
};

/// Nothing if no tile fits scratch and meets the demands.
std::optional<WgmmaTiling> choose_wgmma_tiling(const Problem& problem, const Gpu& gpu);

}  // namespace voxfuse::detail::cuda
