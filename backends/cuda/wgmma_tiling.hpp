// The wgmma engine's choice of tile, and its weights.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "cuda/gpu.hpp"
#include "cuda/strips.hpp"

namespace voxfuse::detail::cuda {

struct WgmmaTiling {
  /// Of one instruction. Where channels are few, they hold the channels of several planes.
  static constexpr int rows = 64;
  static constexpr int stage_channels = 16;
  /// Two sets of accumulators of this width, and the weights, fit 255 registers.
  static constexpr int columns = 136;
  /// Tensor cores truncate as they add, so sums move to ordinary registers after so many taps.
  static constexpr int max_group_taps = 9;
  static constexpr int max_plane_taps = 128;
  /// Positions that one thread holds in registers while the team finds the tile's scale.
  static constexpr int max_slots = 5;
  /// The magnitudes of each warp, and each position's offset in the input.
  static constexpr int header_bytes = 128 + 8 * max_slots * 128;
  /// Bytes of scratch for each position: 16 channels as two halves, or as floats.
  static constexpr int position_bytes = 64;

  Strips strips{};
  bool rounds = false;  ///< multiplies the hi halves alone
  int in_channels = 0;
  int out_channels = 0;
  int planes = 1;  ///< of the output, that share the rows
  int block_channels = rows;
  int input_planes = 0;
  int channel_stages = 0;
  int plane_taps = 0;
  int groups = 0;  ///< of taps, in a plane
  int group_taps = 0;
  int long_groups = 0;  ///< the first ones, which have one tap more
  int positions = 0;    ///< in the tile
  Divider blocks{};
  int stack = 1;  ///< planes of one team
  Divider stacks{};
  std::uint16_t shifts[max_plane_taps]{};  ///< of the tile, for each tap of a plane
  int teams = 0;
  int scratch_bytes = 0;
  double seconds = 0;

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION int taps_in(int group) const {
    return group_taps + (group < long_groups ? 1 : 0);
  }

  /// (tap, 16 input channels) pairs of all blocks.
  [[nodiscard]] std::size_t weight_steps() const {
    return std::size_t{1} * blocks.divisor() * input_planes * channel_stages * plane_taps;
  }
};

/// Which channel of its 16 a fragment row holds. Even channels come first, so that a half-warp's
/// stores to a slice fall in different banks.
KOKKOS_FORCEINLINE_FUNCTION constexpr int channel_of_row(int row) {
  return (row & 8) + (row & 3) * 2 + (row & 4) / 4;
}

/// Nothing if no tile fits scratch and meets the demands.
std::optional<WgmmaTiling> choose_wgmma_tiling(const Problem& problem, const Gpu& gpu);

/// Four tables: for each weight step, hi and lo fragments by thread; for each weight step, floats
/// as [in channel][row]; the inverse scales; the input's exponent range.
/// Steps are ordered [block][input plane][channel stage][tap].
std::vector<std::byte> pack(const WgmmaTiling& tiling, const Geometry& geometry,
                            std::span<const double> weights);

}  // namespace voxfuse::detail::cuda
