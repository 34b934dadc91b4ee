// Winograd's method with its products on the wgmma engine.
#include "cuda/engines.hpp"
#include "cuda/machine.hpp"
#include "unfused/unfused_engine.hpp"

namespace voxfuse::detail::cuda {

Offer offer_wgmma_winograd(const Kokkos::Cuda& exec, const Gpu& gpu, const Problem& problem) {
  return offer_unfused(exec, "voxfuse::convolve[wgmma_winograd]", problem,
                       [&](const Problem& points) { return offer_wgmma(exec, gpu, points); });
}

}  // namespace voxfuse::detail::cuda
