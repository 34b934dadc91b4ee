// The portable engine's choice of tile, and its tables.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "engines/engine.hpp"

namespace voxfuse::detail::portable {

/// One thread's accumulators. A GPU reads a quad of voxels per thread and broadcasts weights;
/// a CPU wants its vectors along the voxels.
template <bool OnHost>
struct ThreadTile {
  static constexpr int channels = OnHost ? 4 : 8;
  static constexpr int voxels = OnHost ? 8 : 4;
};

struct TapRange {
  int first;
  int count;
};

struct Tiling {
  Boxes boxes{};
  RowMajor phases{};
  int in_channels = 0;   ///< of one group
  int out_channels = 0;  ///< of one group
  int block_channels = 0;
  int columns = 0;
  int stage_depth = 0;  ///< (tap, channel) pairs that are gathered at once
  int taps = 0;         ///< of all phases
  Index3 input_step{};
  Divider blocks_per_group{};
  Divider groups{};
  Divider split_k{};  ///< teams that share each sum
  int teams = 0;
  int scratch_bytes = 0;
};

struct Layout {
  Tiling tiling;
  std::vector<TapRange> phase_taps;
  std::vector<Index3> tap_offsets;
  std::vector<Index3> kernel_indices;
};

/// Nothing if the problem's demands cannot be met.
std::optional<Layout> choose_layout(const Problem& problem, int thread_channels, int scratch_limit);

/// Lets teams share each sum if they are too few for the device, and the sums are long.
void choose_split_k(Tiling& tiling, const DeviceFacts& device, bool on_host);

/// Each phase's taps, the tap offsets, then weights as [group][block][tap][in channel][out
/// channel].
std::vector<std::byte> pack(const Problem& problem, const Layout& layout,
                            std::span<const double> weights);

}  // namespace voxfuse::detail::portable
