// What the columns of a product hold, and which taps reach them.
//
// A *strand* is four output channels of one phase, which one thread holds. A *unit* is four
// strands, or 16 columns. A *block* is the units that a team computes. Where the team *marches*,
// the columns hold its block several times, as *banks*: one for each output plane that an input
// plane reaches. Each step along d completes the first bank, and the others move down.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "cuda/pipelined/tile.hpp"

namespace voxfuse::detail::cuda::pipelined {

inline constexpr int strand_channels = 4;
inline constexpr int unit_strands = 4;
inline constexpr int unit_channels = unit_strands * strand_channels;
inline constexpr int most_units = 9;
inline constexpr int most_strands = most_units * unit_strands;

/// A bit for each strand of the columns.
using StrandSet = std::uint64_t;

/// One offset into the input, and the weight that each strand of the columns has there.
struct Term {
  Index3 offset;
  std::array<std::int16_t, most_strands> kernel_index;  ///< row-major; only for the live strands
};

/// Terms that the same strands have. The other strands have weights of zero.
struct TermGroup {
  StrandSet live;
  std::vector<Term> terms;
};

/// The terms of the blocks whose strands have the same phases.
struct Pattern {
  std::vector<int> phases;
  int blocks = 0;  ///< of one group of channels
  int first_plane = 0;
  int plane_step = 1;
  std::vector<std::vector<TermGroup>> planes{};  ///< that a step stages
};

struct Block {
  int pattern;
  std::vector<int> first_channels;  ///< of its strands, within the group
};

struct Columns {
  int banks = 1;
  int block_units = 0;
  std::vector<Pattern> patterns{};
  std::vector<Block> blocks{};  ///< of one group of channels
};

Reach reach_of(const std::vector<Phase>& phases);

/// The banks that marching takes; 1 where it makes no sense.
int banks_to_march(const Geometry& geometry);

struct ColumnChoice {
  int block_units;
  int banks;
  bool in_box;      ///< the tile has several planes, and so all terms in one stage
  bool alternates;  ///< neighbouring strands are the phases along w, not further channels
};

Columns make_columns(const Geometry& geometry, const std::vector<Phase>& phases,
                     const ColumnChoice& choice);

}  // namespace voxfuse::detail::cuda::pipelined
