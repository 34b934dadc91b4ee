// The weights of Winograd's method.
#pragma once

#include <cstddef>
#include <span>

#include "engines/winograd/survey.hpp"
#include "host/winograd_tiling.hpp"

namespace voxfuse::detail::host {

winograd::FilterPoints points_of(Filtering filter);

/// Transforms them in double, and writes one `Product` for each block and point. Its terms are
/// [input channel][tap along w].
void pack_transformed(const Geometry& geometry, const Routines& routines,
                      const WinogradTiling& tiling, std::span<const double> weights,
                      std::byte* target);

}  // namespace voxfuse::detail::host
