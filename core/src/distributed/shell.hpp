// Cuts a rank's share of a sweep into an interior, which needs no halo, and a shell around it.
#pragma once

#include <vector>

#include "distributed/ownership.hpp"
#include "sweeps/sweeps.hpp"

namespace voxfuse::detail {

struct SweepShare {
  std::vector<Crop> crops{};    ///< up to seven, which compute each element once
  bool first_is_local = false;  ///< it can run while the halos travel
  std::vector<Part> reads{};    ///< of all crops together
};

/// The share stays whole if it needs no other rank, or if little of it would be interior.
SweepShare share_of(const Sweeps& sweeps, const Sweep& sweep, const Ownership& ownership, int rank);

}  // namespace voxfuse::detail
