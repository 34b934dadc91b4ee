// Compiles the portable kernels for CUDA, and lists the engines that this build and GPU can run.
#include "cuda/engines.hpp"
#include "cuda/machine.hpp"
#include "kokkos_device.hpp"

namespace voxfuse::detail {

template <>
std::vector<EngineEntry> vendor_engines(const Kokkos::Cuda& exec) {
  const cudaDeviceProp& properties = exec.cuda_device_prop();
  [[maybe_unused]] const auto entry = [&](const char* name, auto* offer) {
    // Kokkos' own limit sets aside room for the largest team. It takes 8 bytes a thread.
    constexpr int reserved = 8 * gpu_team_size + 64;
    const cuda::Gpu gpu{properties.multiProcessorCount,
                        static_cast<int>(properties.sharedMemPerBlock) - reserved};
    return EngineEntry{name, [=](const Problem& problem) { return offer(exec, gpu, problem); }};
  };
  std::vector<EngineEntry> engines;
#ifdef VOXFUSE_HAS_MMA
  engines.push_back(entry("mma", cuda::offer_mma));
  engines.push_back(entry("thin", cuda::offer_thin));
  engines.push_back(entry("banded", cuda::offer_banded));
#endif
#ifdef VOXFUSE_HAS_WGMMA
  // Code for sm_90a runs on no later GPU.
  if (properties.major == 9 && properties.minor == 0) {
    engines.push_back(entry("wgmma", cuda::offer_wgmma));
  }
#endif
  return engines;
}

#ifdef VOXFUSE_HAS_MMA
template <>
double vendor_tensor_flops(const Kokkos::Cuda& exec) {
#ifdef VOXFUSE_HAS_WGMMA
  if (exec.cuda_device_prop().major != 9) return 0;  // it is then compiled for sm_90a
#endif
  return cuda::measure_peak(exec);
}
#endif

template <>
std::size_t vendor_free_bytes(const Kokkos::Cuda& exec) {
  std::size_t left = 0;
  std::size_t total = 0;
  const bool is_known = cudaSetDevice(exec.cuda_device()) == cudaSuccess &&
                        cudaMemGetInfo(&left, &total) == cudaSuccess;
  return is_known ? left : exec.cuda_device_prop().totalGlobalMem;
}

template std::shared_ptr<const Device> make_device(const Kokkos::Cuda&);

}  // namespace voxfuse::detail
