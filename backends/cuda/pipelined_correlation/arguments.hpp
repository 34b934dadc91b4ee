// What the producer and the consumers of a team share.
#pragma once

#include "cuda/correlation/factors.hpp"
#include "cuda/pipelined_correlation/tiling.hpp"
#include "cuda/ptx/barriers.hpp"
#include "cuda/split/tile.hpp"

namespace voxfuse::detail::cuda::pipelined_correlation {

struct Source : FactorSource {
  Divider lanes;  ///< of the producer: the octets if channels come last, and else `cell_step`
  int cell_step;  ///< the cells that it takes at a time
};

struct Arguments {
  Tiling tiling;
  Source sources[2];  ///< the outputs and the inputs
  float* sums;
};

struct alignas(16) Cell {
  std::int64_t bytes;       ///< from the box's first position
  std::uint32_t positions;  ///< likewise, with 10 bits for each axis
  int place;                ///< in a slot, in bytes
};
static_assert(sizeof(Cell) == Tiling::entry_bytes);

/// What a slot holds. With a and b the pieces of the two factors, its part of the totals is
///
///   factors[0] * a0 * b0 + factors[1] * (a0 * b1 + a1 * b0)
struct Stage {
  enum Flag {
    leads = 1,
    corrects = 2,
    in_bfloat16 = 4,
    by_plane = 8,  ///< it may hold NaN, and some of its banks have no output plane
    is_last = 16,
  };

  Index3 origin;
  float factors[2];
  int flags;
};

struct Header {
  alignas(16) std::uint32_t zeros[4];
  std::uint64_t full[most_slots];
  std::uint64_t empty[most_slots];
  Stage stages[most_slots];
  int first_box;
  int first_channels[2];
  int channel_counts[2];
  Magnitudes magnitudes[2][2][group_threads / warp_size];
  int lane_offsets[warp_size];
  int tile_offsets[consumers * held_products(2) * product_tiles];

  /// Those of both factors follow, and then the slots.
  [[nodiscard]] __device__ __forceinline__ Cell* cells() {
    return reinterpret_cast<Cell*>(reinterpret_cast<char*>(this) + header_bytes);
  }
  [[nodiscard]] __device__ __forceinline__ char* slot(const Tiling& tiling, int number) {
    return reinterpret_cast<char*>(this) + (tiling.first_slot + number * tiling.slot_bytes);
  }
};
static_assert(sizeof(Header) <= header_bytes);

enum NamedBarrier { among_producers = 1, among_consumers };

/// A place in the ring of slots.
struct Turn {
  int slot = 0;
  int parity = 0;

  __device__ __forceinline__ void advance(int slots) {
    if (++slot < slots) return;
    slot = 0;
    parity ^= 1;
  }
};

}  // namespace voxfuse::detail::cuda::pipelined_correlation
