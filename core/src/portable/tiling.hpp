// The portable engine's choice of tile, and its tables.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "engine.hpp"

namespace voxfuse::detail::portable {

/// One thread's accumulators. A GPU reads a quad of voxels per thread and broadcasts weights;
/// a CPU wants its vectors along the voxels.
template <bool OnHost>
struct ThreadTile {
  static constexpr int channels = OnHost ? 4 : 8;
  static constexpr int voxels = OnHost ? 8 : 4;
};

struct Phase {
  Index3 first_output;
  Index3 outputs;
  Divider row_pitch;
  Divider rows;
  int first_tap;
  int taps;
};

struct Tiling {
  int in_channels = 0;   ///< of one group
  int out_channels = 0;  ///< of one group
  int block_channels = 0;
  int columns = 0;
  int stage_depth = 0;  ///< (tap, channel) pairs that are gathered at once
  int taps = 0;         ///< of all phases
  Index3 input_step{};
  Index3 output_step{};
  Divider phases{};
  Divider blocks_per_group{};
  Divider groups{};
  Divider runs{};  ///< of the largest phase
  int teams = 0;
  int scratch_bytes = 0;
};

struct Layout {
  Tiling tiling;
  std::vector<Phase> phases;
  std::vector<Index3> tap_offsets;
  std::vector<Index3> kernel_indices;
};

Layout choose_layout(const Problem& problem, int thread_channels, int scratch_limit);

/// The phases, the tap offsets, then weights as [group][block][tap][in channel][out channel].
std::vector<std::byte> pack(const Problem& problem, const Layout& layout,
                            std::span<const double> weights);

}  // namespace voxfuse::detail::portable
