#pragma once

#include <Kokkos_Core.hpp>

#include "cuda/gpu.hpp"
#include "engine.hpp"

namespace voxfuse::detail::cuda {

Offer offer_mma(const Kokkos::Cuda& exec, const Gpu& gpu, const Problem& problem);
Offer offer_wgmma(const Kokkos::Cuda& exec, const Gpu& gpu, const Problem& problem);

}  // namespace voxfuse::detail::cuda
