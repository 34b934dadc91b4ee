// The thin engine's choice of box.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "cuda/gpu.hpp"
#include "engines/engine.hpp"
#include "kernel/machine.hpp"

namespace voxfuse::detail::cuda {

struct ThinTiling {
  static constexpr int block_channels = 16;
  static constexpr int column_voxels = 16;
  static constexpr int kernel_planes = 3;
  /// The tile waits in registers while the team finds its scale, which bounds it.
  static constexpr int tile_planes = 16;
  static constexpr int thread_entries = 5;
  static constexpr int max_entries = thread_entries * gpu_team_size;
  /// The sums of one input plane that kernels exist for, in eights of terms.
  static constexpr int kernel_eights[] = {2, 4, 5};
  static constexpr int max_terms = 40;
  static constexpr int header_bytes = 32;
  static constexpr int scratch_bytes = header_bytes + 4 * tile_planes * max_entries;

  Index3 output{};
  Index3 first_tap{};
  Index3 box{};  ///< its width is even
  RowMajor boxes{};
  Divider box_count{};
  Divider groups{};
  Divider row_pairs{};   ///< pairs of voxels in a row of the box
  RowMajor tile{};       ///< one plane of it, as (channel, row, column)
  int entries = 0;       ///< in that plane
  int in_channels = 0;   ///< of one group
  int out_channels = 0;  ///< of one group
  int blocks = 0;
  int terms = 0;  ///< of one input plane
  int eights = 0;
  bool rounds = false;

  int teams = 0;
  double seconds = 0;

  /// Whether each thread's four voxels start at a multiple of four in a plane with such rows.
  [[nodiscard]] bool has_whole_quads(std::int64_t row_stride) const;
};

/// Fewer where the weights need more registers.
KOKKOS_FORCEINLINE_FUNCTION constexpr int thin_teams(int eights, bool rounds) {
  if (rounds) return eights > 2 ? 3 : 4;
  return eights > 4 ? 2 : (eights > 2 ? 3 : 4);
}

/// Why the engine cannot serve this layer; empty if it can.
std::string thin_refusal(const Problem& problem);

/// Nothing if no box fits the tile with its halo.
std::optional<ThinTiling> choose_thin_tiling(const Problem& problem, const Gpu& gpu);

}  // namespace voxfuse::detail::cuda
