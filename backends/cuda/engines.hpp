#pragma once

#include <Kokkos_Core.hpp>

#include "cuda/gpu.hpp"
#include "engine.hpp"

namespace voxfuse::detail::cuda {

Offer offer_mma(const Kokkos::Cuda& exec, const Gpu& gpu, const Problem& problem);
Offer offer_wgmma(const Kokkos::Cuda& exec, const Gpu& gpu, const Problem& problem);

/// The float16 FLOP/s of the fastest instruction that this build has.
double measure_peak(const Kokkos::Cuda& exec);

}  // namespace voxfuse::detail::cuda
