// The mma engine's tables.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "cuda/mma/tiling.hpp"

namespace voxfuse::detail::cuda {

/// Of each term in the tile, in bytes.
std::vector<std::byte> term_offsets(const MmaTiling& tiling, const Geometry& geometry);

/// Five tables: for each weight step, its fragments by lane; the inverse scales; each stage's range
/// of input exponents; the `MmaWeightTraits`; and if those say so, for each weight step, floats as
/// [term][in channel][out channel]. Steps are ordered [group][16 channels][stage][phase][step].
std::vector<std::byte> pack(const MmaTiling& tiling, const Geometry& geometry,
                            std::span<const double> weights);

}  // namespace voxfuse::detail::cuda
