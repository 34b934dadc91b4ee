// Estimates how long a tiling of the wgmma engine takes.
#pragma once

#include "cuda/wgmma/tiling.hpp"

namespace voxfuse::detail::cuda {

/// Means over the jobs of a layer.
struct JobWork {
  double lines;
  double terms;   ///< of one block
  double slices;  ///< of one block
};

/// Of a whole pass, to rank tilings.
double pass_seconds(const WgmmaTiling& tiling, const JobWork& work, const Demands& demands,
                    const Gpu& gpu);

/// Without the stores.
double computing_seconds(const WgmmaTiling& tiling, const JobWork& work, const Demands& demands,
                         const Gpu& gpu);

}  // namespace voxfuse::detail::cuda
