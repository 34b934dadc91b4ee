// Lays out the team scratch of the wgmma engine.
#pragma once

#include "cuda/wgmma/tiling.hpp"

namespace voxfuse::detail::cuda {

/// Cuts a job's lines into stages as long as registers and scratch allow. False if none fit.
/// `block_terms` is the most that a block has in one job.
bool fit_scratch(WgmmaTiling& tiling, int block_terms, int scratch_bytes);

}  // namespace voxfuse::detail::cuda
