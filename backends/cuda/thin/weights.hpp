// The thin engine's weights, as its kernel reads them.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "cuda/ptx/instructions.hpp"
#include "cuda/split/tf32.hpp"
#include "cuda/split/weights.hpp"
#include "cuda/thin/tiling.hpp"

namespace voxfuse::detail::cuda {

struct ThinTables {
  /// [group][block][kernel plane][step][hi, lo][lane]. Rows g and g + 8 are channels 2g and 2g + 1.
  const Fragment* fragments;
  const Fragment* wide;     ///< [group][block][eight terms][kernel plane][hi, lo][lane], in TF32
  const int* term_offsets;  ///< from a voxel's first entry; `max_terms` of them
  const float* inverse_scales;
  const ExponentRange* input_exponents;
};

std::vector<std::byte> term_offsets(const ThinTiling& tiling, const Geometry& geometry);

std::vector<std::byte> pack(const ThinTiling& tiling, const Geometry& geometry,
                            std::span<const double> weights);

ThinTables tables_at(const ThinTiling& tiling, const Geometry& geometry, PackedAt packed);

}  // namespace voxfuse::detail::cuda
