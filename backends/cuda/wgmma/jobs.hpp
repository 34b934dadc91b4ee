// What the wgmma engine multiplies, for one group and one run of cells.
//
//   block   the 64 rows of one product: slices, each some channels at one place of the cell
//   line    eight slots along K, each a (plane, input channel), at one residue of h and w
//   term    a line at one shift; an instruction takes two
//   job     the blocks that one staging of some lines serves
//
// A row has zero weights for the slots and shifts that are not its taps.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "cuda/wgmma/cells.hpp"

namespace voxfuse::detail::cuda {

inline constexpr int block_rows = 64;
inline constexpr int warp_rows = 16;
inline constexpr int line_slots = 8;

struct RowChoice {
  int fold;          ///< planes of cells in one
  int pair;          ///< 2 if both places along w share a slice
  int slice_rows;    ///< 16, 32 or 64
  int block_parts;   ///< slices of a block that differ in their channels
  bool fills_block;  ///< the last channels take more places, to fill their blocks
  bool narrow;       ///< a line's slots run on from plane to plane

  [[nodiscard]] int slice_channels() const { return slice_rows / pair; }
};

struct BlockSlice {
  Index3 place;
  int place_number;
  int first_channel;
};

using RowBlock = std::vector<BlockSlice>;

struct LineSlot {
  int plane = 0;     ///< indexes the offsets along d
  int channel = -1;  ///< negative if the slot is unused
};

struct InputLine {
  int h_residue;
  int w_residue;
  LineSlot slots[line_slots]{};
};

/// Indexes the offsets along h and w.
struct LineTap {
  int h;
  int w;
};

/// Channels count within a group. Each chunk of channels has its places in row-major order.
std::vector<RowBlock> row_blocks(const Cells& cells, int out_channels, const RowChoice& choice);

/// The lines that any of these blocks reads. Unless they are narrow, each is eight neighbouring
/// channels of one plane; the last eight begin with unused slots if they overlap those before.
std::vector<InputLine> input_lines(const Cells& cells, int in_channels, const RowChoice& choice,
                                   std::span<const RowBlock> blocks);

/// The shifts at which a block reads a line.
std::vector<LineTap> line_taps(const Cells& cells, const RowChoice& choice, const RowBlock& block,
                               const InputLine& line);

}  // namespace voxfuse::detail::cuda
