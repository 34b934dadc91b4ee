// The mma engine's choice of tile.
#pragma once

#include <cstdint>
#include <optional>

#include "cuda/gpu.hpp"
#include "engines/engine.hpp"

namespace voxfuse::detail::cuda {

/// The formats of entry.hpp.
enum class Entry { two, three, four, rounded };

KOKKOS_FORCEINLINE_FUNCTION constexpr int channels_in(Entry format) {
  if (format == Entry::two) return 2;
  return format == Entry::three ? 3 : 4;
}

/// A warp's weights for one step: the leading ones, and unless they are rounded the correcting
/// ones.
KOKKOS_FORCEINLINE_FUNCTION constexpr int step_fragments_of(Entry format) {
  return (format == Entry::rounded ? 1 : 2) * warp_size;
}

/// What the kernel must know of a layer's weights.
struct MmaWeightTraits {
  int longest_chain;  ///< in terms; a longer one `drifts`
  bool has_floats;    ///< as the halves do not hold them all
};

struct MmaTiling {
  static constexpr int warp_channels = 16;
  /// An entry of the tile is 16 bytes: four input channels at one position.
  static constexpr int entry_channels = 4;
  /// (tap, entry) pairs that one instruction takes.
  static constexpr int step_terms = 4;
  /// Tensor cores truncate as they add, so a longer sum continues in ordinary arithmetic.
  static constexpr int max_chain_steps = 27;
  static constexpr int max_phases = 64;
  static constexpr int max_lines = 128;
  /// Lines whose loads a thread has in flight at once.
  static constexpr int line_batch = 5;

  /// A box's width is a multiple of this. The larger warp tile has no registers for more addresses.
  KOKKOS_FORCEINLINE_FUNCTION static constexpr int run_cells(int warp_cells) {
    return warp_cells == 64 ? 16 : 1;
  }

  struct PhaseTerms {
    std::uint16_t first_step;
    std::uint16_t terms;
    std::uint8_t d;
    std::uint8_t h;
    std::uint8_t w;
  };

  // What a team computes. Its slices are dense along w: they hold all phases of that axis.
  Boxes boxes{};
  Index3 output{};
  int stacks = 0;  ///< in a sample
  int slices = 0;  ///< in a sample, of one block
  int phases = 1;
  int w_phases = 1;
  Index3 box{};  ///< in cells along w too
  RowMajor box_grid{};
  int warp_cells = 0;
  int channel_warps = 0;  ///< warps that take other channels of the same cells
  int in_channels = 0;    ///< of one group
  int out_channels = 0;   ///< of one group
  int blocks = 0;         ///< slices along the channels of one group
  int team_blocks = 0;
  Divider block_teams{};
  Divider groups{};
  int slice_pitch = 0;

  // What it stages. A line is one plane of four channels.
  Index3 first_tap{};  ///< the least offset from a cell to its input
  Index3 input_step{};
  int tile_boxes = 1;  ///< more than 1 only where one stage holds all channels
  Entry format = Entry::four;
  int plane_halo = 0;
  int stages = 0;
  Divider quads{};  ///< lines for each plane
  Divider tile_width{};
  Divider positions{};  ///< in a line
  Divider w_step{};     ///< a row holds its positions sorted by their remainder of this
  int line_groups = 1;  ///< threads that share a position
  int group_lines = 1;
  int remainder_pitch = 0;
  int row_pitch = 0;
  int line_pitch = 0;
  int box_entries = 0;         ///< from one box of a tile to the next
  bool loads_packets = false;  ///< set at each launch: the channels of an entry load as one

  int stage_steps = 0;  ///< of all phases
  PhaseTerms phase_terms[max_phases]{};

  int teams = 0;
  // Scratch holds a header, the slice and the tile. These count 16 bytes.
  int slice_start = 0;
  int tile_start = 0;
  int scratch_bytes = 0;
  double seconds = 0;  ///< without the finishing of slices

  /// The entry that a cell's first tap reads, or how far from that another tap reads.
  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION int entry(Index3 position) const {
    const Division column = w_step(position.w);
    return position.d * quads.divisor() * line_pitch + position.h * row_pitch +
           column.remainder * remainder_pitch + column.quotient;
  }

  /// Steps of all groups and warps, and one for the last prefetch.
  [[nodiscard]] std::size_t weight_steps() const {
    return std::size_t{1} * groups.divisor() * blocks * channel_warps * stages * stage_steps + 1;
  }
};

/// Terms are ordered by the banks of their entries.
inline WeightFormat format_of(const MmaTiling& tiling) {
  constexpr int banks = MmaTiling::step_terms;
  return {tiling.stages,
          static_cast<int>(tiling.format),
          tiling.blocks * tiling.channel_warps,
          tiling.line_pitch % banks,
          tiling.row_pitch % banks,
          tiling.input_step.w > 1 ? tiling.remainder_pitch % banks : 0};
}

struct MmaTilings {
  MmaTiling sliced;
  /// With the same boxes and weights, for passes that need no slice.
  std::optional<MmaTiling> direct;
};

/// Nothing if no tile fits scratch and meets the demands.
std::optional<MmaTilings> choose_mma_tiling(const Problem& problem, const Gpu& gpu);

}  // namespace voxfuse::detail::cuda
