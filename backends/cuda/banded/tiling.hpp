// The banded engine's division of the volume, and its weights.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cuda/gpu.hpp"
#include "cuda/split/weights.hpp"
#include "engines/engine.hpp"

namespace voxfuse::detail::cuda {

struct BandedTiling {
  /// A warp's outputs along h and along w.
  static constexpr int square = 16;
  /// The words of one row of the kernel: (w[j], w[j + 1]) from j = -1 on, and then zeros.
  static constexpr int row_words = 8;
  /// Each quad of lanes gives two.
  static constexpr int warp_partials = 16;

  int size = 0;  ///< of the kernel along each axis
  bool rounds = false;
  Index3 output{};
  Index3 first_tap{};
  int stack = 0;  ///< planes of one warp
  RowMajor boxes{};
  Divider box_count{};
  Divider channels{};
  Divider group_channels{};  ///< output channels that read one input channel
  int warps = 0;
  double seconds = 0;
};

/// Fewer where the weights need more registers.
KOKKOS_FORCEINLINE_FUNCTION constexpr int banded_teams(int size, bool rounds) {
  return (size == 3 ? 3 : 2) + (rounds ? 1 : 0);
}

/// Why the engine cannot serve this layer; empty if it can.
std::string banded_refusal(const Problem& problem);

/// Nothing if the warps are too many to count.
std::optional<BandedTiling> choose_banded_tiling(const Problem& problem, const Gpu& gpu);

struct BandedTables {
  const std::uint32_t* words;  ///< [channel][kernel plane][kernel row][hi, lo][row_words]
  const float* floats;         ///< [channel][tap]
  const float* inverse_scales;
  const ExponentRange* input_exponents;
};

std::vector<std::byte> pack(const BandedTiling& tiling, const Geometry& geometry,
                            std::span<const double> weights);

BandedTables tables_at(const BandedTiling& tiling, const Geometry& geometry,
                       const std::byte* packed);

}  // namespace voxfuse::detail::cuda
