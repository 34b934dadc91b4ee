// Team scratch, in this order:
//
//   Fixed | the converters' tiles | weights | the input's offsets | the warps' moments | boxes
//
// Rows of a product that are no cells read past a tile's end, so tiles do not come last.
#pragma once

#include <cstdint>

#include "cuda/pipelined/tiling.hpp"

namespace voxfuse::detail::cuda::pipelined {

inline constexpr int ring_alignment = 128;

/// Where a chain lies among its job's weights.
struct alignas(8) ChainSpan {
  std::uint32_t start;  ///< in units of 16 bytes
  std::uint32_t bytes;
};

/// What a staged tile holds, as a bit. Planes of zero padding have none.
enum Content : std::uint8_t { finite = 1, not_finite = 2, zeros = 4 };

/// A band and a chain that both have this bit take the short way through a consumer.
inline constexpr std::uint32_t plain = 8;

/// Some of the values of a staged tile, times a power of two.
struct alignas(8) Band {
  static constexpr std::uint32_t has_next = 16;  ///< of the same stage
  static constexpr int exponent_shift = 5;

  /// Its `Content`, its flags, and the exponent that undoes its scale.
  int bits = 0;
  float factor = 0;  ///< that undoes the weights' scale too, if it is `plain`
};

/// In one word, so that one instruction makes it uniform.
struct ChainControl {
  enum Flag : std::uint32_t {
    corrects = 1U << 4U,  ///< its weights have lo halves
    narrow = 1U << 5U,
    ends_stage = 1U << 6U,
    stage_fits = 1U << 7U,  ///< all chains of its stage are in the ring at once
  };

  /// The lowest bits are the contents of the tiles that it is for, and `plain`.
  std::uint32_t bits = 0;

  static ChainControl of(std::uint32_t flags, unsigned steps, unsigned first_word) {
    return {flags | steps << 8U | first_word << 16U};
  }
  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION bool has(std::uint32_t flags) const {
    return (bits & flags) != 0;
  }
  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION int steps() const {
    return static_cast<int>(bits >> 8U & 0xffU);
  }
  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION int first_word() const {
    return static_cast<int>(bits >> 16U);
  }
};

/// It travels ahead of the chain's weights, which are [step][hi, lo][half step][column][8].
struct alignas(16) ChainHeader {
  ChainControl control;
  int exponent;  ///< of its weights' band, from that of the first
  /// What takes this chain's slot: if the next stage follows, or another band of the same.
  ChainSpan next[2];
  /// Steps in a row with the same live strands. For each strand of a unit, they are (steps <<
  /// most_units | the units where it lives). NaN and infinity go run by run, and the other strands'
  /// sums are dropped, so that weights of zero spread nothing.
  std::uint16_t runs[most_chain_steps][unit_strands];
  int source;  ///< its number; only packing reads these two
  int band;
};

/// The slots of the rings, each followed by its data. A use completes one phase of each barrier.
struct alignas(ring_alignment) TileSlot {
  std::uint64_t full;
  std::uint64_t empty;
  Band band;
};

struct WeightSlot {
  std::uint64_t full;
  std::uint32_t releases;
  alignas(16) char gap[2 * ring_alignment - 16 - sizeof(ChainHeader)];
  ChainHeader header;
};
static_assert(sizeof(WeightSlot) == std::size_t{2} * ring_alignment);

/// What every sum goes through first: (x * unscale + shift) * scale + offset.
struct alignas(16) LeadingStep {
  float unscale[most_units * unit_channels];
  float shift[most_units * unit_channels];
  float scale[most_units * unit_channels];
  float offset[most_units * unit_channels];
};

/// As `OffsetSums`, for a warp's voxels.
struct alignas(16) UnitMoments {
  float scale[unit_channels];
  float scaled_pivot[unit_channels];
  float offsets[unit_channels];
  float squares[unit_channels];
  struct alignas(8) Voxels {
    float of_step;
    float earlier;  ///< in items before this one
  } voxels[unit_strands];
};

/// A pass without moments keeps the tables of so many steps there. Loads from memory would wait
/// behind the epilogue's stores.
inline constexpr int most_tables = 2 * group_warps;
static_assert(sizeof(UnitMoments) >= unit_channels * sizeof(Affine<float>));

/// A channel of a voxel exists unless its cell and its strand have one of these in common.
enum Gap : std::uint8_t {
  no_cell = 1,
  last_d = 2,  ///< the last cell along an axis may lack some phases
  last_h = 4,
  last_w = 8,
  no_channel = 16,  ///< and a further bit for each later channel of a strand
};

struct alignas(16) StrandPlace {
  std::int64_t store_offset;  ///< in bytes
  std::uint32_t gaps;         ///< the same in each byte
  int first_channel;
};

struct StrandPhase {
  Index3 offset;
  int number;
};

/// The voxels that the four threads of a quad hold, quad by quad.
struct alignas(16) VoxelTable {
  static constexpr int length = most_patches * patch_cells;

  struct alignas(16) Origin {
    Index3 voxel;  ///< of the item's first cell and phase
    int sample;
  };

  char* stores[length];  ///< in the item's first step
  std::uint32_t cells[length];
  std::uint8_t gaps[length];
  Origin origins[most_consumers * group_warps];
};

/// What depends on the values of a block's weights.
struct alignas(8) BlockScale {
  int exponent;  ///< that undoes the weights' scale, but for each channel's own
  /// From this exponent of a tile's factor on, what its halves lose is lost beside the bias too.
  int ample_scale;
};

/// A converter's thread keeps four channels of a stage, and takes one position in each *round*.
struct alignas(16) ThreadShare {
  int first_channel;
  int first_offset;
  int rounds;
  int target;  ///< in a tile, in bytes
};

/// What a team computes for its whole life, on every `teams`-th item.
struct Job {
  int first_item = 0;
  int teams;
  int steps;  ///< along d
  int part;   ///< of the sum
  int first_channel;
  int channels;
  int first_plane;
  int plane_step;
  int stages;      ///< of a step
  int chains = 0;  ///< of a step
  int block;
  int first_slot = 0;
  std::int64_t weights = 0;  ///< in bytes
};

struct alignas(ring_alignment) Fixed {
  Job job;
  BlockScale scale;
  std::uint64_t copied[most_converters];  ///< the barriers of their boxes
  std::uint32_t own_address;
  ThreadShare shares[group_threads];
  /// The magnitudes that a converter's warps have seen, for two tiles in turn.
  alignas(16) std::uint32_t magnitudes[most_converters][2][group_warps][2];
  StrandPlace places[most_strands];
  StrandPhase phases[most_strands];
  LeadingStep leading;
  VoxelTable voxels;
};

/// Neighbouring threads take neighbours in memory: all channels of a position, or else the two
/// halves of a line at one position after another.
KOKKOS_FORCEINLINE_FUNCTION ThreadShare share_of(const Layout& layout, int thread) {
  const int together = layout.has_channels_last ? 2 * layout.stage_lines : 2;
  const int quad = thread % together + thread / (together * layout.round_positions) * together;
  const int turn = thread / together % layout.round_positions;
  return {4 * quad, turn * layout.offset_rounds.divisor(),
          divide_up(layout.tile.positions - turn, layout.round_positions),
          ring_alignment + quad / 2 * layout.scratch.line_bytes + quad % 2 * 8 +
              layout.tile.position(turn) * line_entry_bytes};
}

/// Fills in `scratch`, for the tiling's slots.
void map_scratch(Tiling& tiling);

}  // namespace voxfuse::detail::cuda::pipelined
