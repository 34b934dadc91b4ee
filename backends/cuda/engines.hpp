#pragma once

#include <Kokkos_Core.hpp>

#include "cuda/gpu.hpp"
#include "engines/correlator.hpp"
#include "engines/engine.hpp"
#include "kernel/storage.hpp"

namespace voxfuse::detail {
struct AttentionArguments;
}

namespace voxfuse::detail::cuda {

/// A tensor's address in elements, which tells how it is aligned.
inline std::int64_t first_element(const TensorRef& tensor) {
  return static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(tensor.data)) /
         stored_bytes<float>(tensor);
}

/// Whether every `count` channels of a group are neighbours that start at an aligned address.
inline bool has_packets(const TensorRef& tensor, int group_channels, int count = 4) {
  const std::int64_t starts = first_element(tensor) | tensor.n | tensor.d | tensor.h | tensor.w;
  return tensor.c == 1 && (starts | group_channels) % count == 0;
}

Offer offer_banded(const Kokkos::Cuda& exec, const Gpu& gpu, const Problem& problem);
Offer offer_mma(const Kokkos::Cuda& exec, const Gpu& gpu, const Problem& problem);
Offer offer_pipelined(const Kokkos::Cuda& exec, const Gpu& gpu, const Problem& problem);
Offer offer_thin(const Kokkos::Cuda& exec, const Gpu& gpu, const Problem& problem);

/// These are null if they decline.
std::unique_ptr<const Correlator> pipelined_correlator(const Kokkos::Cuda& exec, const Gpu& gpu,
                                                       const CorrelationProblem& problem);
std::unique_ptr<const Correlator> mma_correlator(const Kokkos::Cuda& exec, const Gpu& gpu,
                                                 const CorrelationProblem& problem);

void launch_attention(const std::string& label, const Kokkos::Cuda& exec,
                      const AttentionArguments& work);

/// The float16 FLOP/s of the fastest instruction that this build has.
double measure_peak(const Kokkos::Cuda& exec);

}  // namespace voxfuse::detail::cuda
