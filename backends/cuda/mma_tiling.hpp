// The mma engine's choice of tile, and its tables.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "cuda/gpu.hpp"
#include "cuda/strips.hpp"

namespace voxfuse::detail::cuda {

struct MmaTiling {
  static constexpr int block_channels = 16;
  static constexpr int warp_columns = 64;
  static constexpr int columns = 256;
  /// (tap, channel) pairs that one instruction takes, each as its hi and its lo.
  static constexpr int step_terms = 8;
  /// Tensor cores truncate as they add, so a stage's sum must stay short.
  static constexpr int max_stage_terms = 512;
  static constexpr int header_bytes = 32;
  static constexpr int slice_floats = block_channels * slice_pitch(columns);

  Strips strips{};
  int in_channels = 0;
  int out_channels = 0;
  int blocks = 0;
  int stages = 0;
  int stage_channels = 0;
  int stage_terms = 0;
  int steps = 0;        ///< in one stage
  int line_pitch = 0;   ///< words from one (plane, channel) line of the tile to the next
  int team_planes = 0;  ///< more than 1 only where one stage holds all channels
  Divider slabs{};      ///< teams along the depth
  int teams = 0;
  int scratch_bytes = 0;
  double seconds = 0;

  [[nodiscard]] std::size_t weight_steps() const {
    return std::size_t{1} * blocks * stages * steps;
  }
};

/// Nothing if one channel's tile does not fit scratch.
std::optional<MmaTiling> choose_mma_tiling(const Geometry& geometry, const Gpu& gpu);

/// Five tables: for each weight step, fragments by lane; for each weight step, floats as
/// [term][out channel]; each term's offset in the tile, in bytes; the inverse scales; the input's
/// exponent range. Steps are ordered [block][stage][step].
std::vector<std::byte> pack(const MmaTiling& tiling, const Geometry& geometry,
                            std::span<const double> weights);

/// Where term `index` of a step lies in the offset table: a thread reads terms t and t + 4 at once.
KOKKOS_FORCEINLINE_FUNCTION constexpr int offset_slot(int index) {
  return (index & ~7) + (index & 3) * 2 + (index & 4) / 4;
}

}  // namespace voxfuse::detail::cuda
