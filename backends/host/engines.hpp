// The engines of the host execution spaces.
#pragma once

#include "engines/engine.hpp"
#include "host/teams.hpp"

namespace voxfuse::detail::host {

Offer offer_simd(const Launcher& launcher, const Problem& problem);
Offer offer_winograd(const Launcher& launcher, const Problem& problem);

}  // namespace voxfuse::detail::host
