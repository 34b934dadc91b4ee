// The tiles of the correlator for Hopper.
#pragma once

#include <functional>
#include <optional>

#include "cuda/correlation/blocks.hpp"

namespace voxfuse::detail::cuda::pipelined_correlation {

inline constexpr int consumers = 2;
/// A product has eight tiles for its rows, and 16 voxels for its terms.
inline constexpr int product_tiles = 8;
inline constexpr int step_voxels = 16;
inline constexpr int steps_at_once = 4;  ///< a round
inline constexpr int most_steps = 32;
/// The cells that a thread of the producer has in flight, and those if they are packets of halves.
inline constexpr int loaded_at_once = 4;
inline constexpr int copied_at_once = 8;
inline constexpr int most_slots = 4;
inline constexpr int header_bytes = 1280;
inline constexpr int most_positions = 512;  ///< that a box spans along an axis

/// The products whose totals a consumer holds, if each has so many 16 columns.
KOKKOS_FORCEINLINE_FUNCTION constexpr int held_products(int units) { return 18 / units; }

/// The outputs lie as [plane][octet][cell], so the columns of a product run on through its banks.
struct Tiling : CorrelationBlocks {
  struct Shift {
    Index3 voxels;
    int input_bytes;
    int output_entries;
  };

  int units;    ///< of 16 columns in a product
  bool splits;  ///< the factors are staged as floats, and each then becomes two pieces
  bool may_round;
  int chain_steps;  ///< of the leading pieces
  int plane_steps;
  int step_count;
  Shift shifts[3];  ///< by one step, by two, and by a round, from the start of any round
  Index3 input_reach;
  int first_slot;  ///< in bytes
  int slots;
  int slot_bytes;

  /// Whether a bank of the box that starts at this plane meets no output plane.
  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION bool lacks_planes(int plane) const {
    const int reach = banks.divisor() - 1;
    return reach > 0 && (plane < reach || plane + box.d + reach > voxels.d);
  }

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION int products() const {
    return divide_up(tile_count(), product_tiles);
  }
};

/// Visits all that fit scratch.
void for_each_tiling(const Gpu& gpu, const CorrelationProblem& problem,
                     const std::function<void(const Tiling&)>& visit);

/// Nothing for float64, or if no box fits scratch.
std::optional<Tiling> choose_tiling(const Gpu& gpu, const CorrelationProblem& problem);

}  // namespace voxfuse::detail::cuda::pipelined_correlation
