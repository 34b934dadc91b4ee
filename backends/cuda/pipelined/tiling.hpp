// The pipelined engine's kernels, and its choice among them, their tiles and their rings.
#pragma once

#include <bit>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "cuda/gpu.hpp"
#include "cuda/pipelined/box.hpp"
#include "cuda/pipelined/columns.hpp"
#include "engines/engine.hpp"

namespace voxfuse::detail::cuda::pipelined {

/// A team's warpgroups either multiply or stage.
inline constexpr int team_groups = 4;
inline constexpr int most_consumers = 3;
inline constexpr int most_converters = 2;

/// What a consumer's registers hold: the totals of its patches, and one patch's fresh sums.
struct KernelShape {
  int columns;
  int patches;
  int piece_units;    ///< that the epilogue takes at once
  int consumers = 2;  ///< a third helps where the epilogue takes longer than the products

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION constexpr int converters() const {
    return team_groups - consumers;
  }
  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION constexpr int consumer_warps() const {
    return consumers * group_warps;
  }

  /// Whether it has products for half its columns too, as under stride 2 every other plane needs.
  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION constexpr bool can_narrow() const {
    return columns % 64 == 0;
  }
  [[nodiscard]] constexpr int columns_for(StrandSet live) const {
    return can_narrow() && live >> (columns / 2 / strand_channels) == 0 ? columns / 2 : columns;
  }
};

inline constexpr KernelShape kernel_shapes[] = {{32, 2, 2}, {32, 2, 2, 3}, {48, 4, 1},
                                                {64, 2, 2}, {64, 1, 4, 3}, {80, 2, 1},
                                                {96, 2, 2}, {128, 1, 4},   {144, 1, 3}};

/// A *line* is eight input channels of all positions, in 16 bytes each. A *step* of a product takes
/// two lines, or one line at two terms.
inline constexpr int line_channels = 8;
inline constexpr int line_entry_bytes = 16;
inline constexpr int most_batch_rounds = 6;
inline constexpr int most_weight_slots = 16;
inline constexpr int most_chain_steps = 18;

/// Offsets in team scratch, in bytes.
struct ScratchMap {
  int line_bytes = 0;
  int part_bytes = 0;    ///< from a tile's hi halves to its lo halves
  int tile_bytes = 0;    ///< with its slot
  int weight_bytes = 0;  ///< likewise
  int weights = 0;
  int offsets = 0;  ///< of the input at each position, for each converter
  int offsets_length = 0;
  int moments = 0;
  int boxes = 0;
  int box_bytes = 0;
  int end = 0;
};

/// What the kernel needs of a tiling.
struct Layout {
  Tile tile{};
  Box box{};
  int shape = 0;       ///< indexes `kernel_shapes`
  bool splits = true;  ///< the operands into two halves; otherwise it rounds them
  int banks = 1;
  int block_units = 0;
  int stage_lines = 2;  ///< a power of two
  bool has_channels_last = false;
  int tile_slots = 2;  ///< of one converter
  int weight_slots = 2;
  int split_k = 1;
  int items = 0;
  /// In a sample, items so many apart are one team's, which sums their moments together.
  Divider moment_slots{};
  ScratchMap scratch{};
  int round_positions = 0;  ///< that a converter stages at once
  int round_bytes = 0;      ///< from a thread's place in a tile to its next
  int rounds = 0;
  Divider offset_rounds{};  ///< with those that the last batches have too many

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION int parts() const { return splits ? 2 : 1; }
  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION int stage_channels() const {
    return stage_lines * line_channels;
  }
};

struct Format {
  int columns;
  int banks;
  int has_planes;
  int stage_lines;
  int chain_steps;
  int weight_slots;
  int part_channels;
  int spare = 0;

  [[nodiscard]] WeightFormat numbers() const { return std::bit_cast<WeightFormat>(*this); }
};

struct Tiling : Layout {
  std::shared_ptr<const Columns> columns{};
  int chain_steps = 0;       ///< at most
  int part_channels = 0;     ///< input channels of one part of the sum
  std::vector<int> teams{};  ///< that share the items of a block, by its pattern
  double seconds = 0;

  [[nodiscard]] const KernelShape& kernel() const { return kernel_shapes[shape]; }
  [[nodiscard]] Format format() const {
    return {kernel().columns, banks,        tile.planes > 1 ? 1 : 0, stage_lines, chain_steps,
            weight_slots,     part_channels};
  }
};

/// Nothing if none fits scratch.
std::optional<Tiling> choose_tiling(const Problem& problem, const Gpu& gpu);

}  // namespace voxfuse::detail::cuda::pipelined
