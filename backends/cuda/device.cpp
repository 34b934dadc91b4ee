// Compiles the portable kernels for CUDA, and lists the engines that this build and GPU can run.
#include "cuda/engines.hpp"
#include "cuda/machine.hpp"
#include "kokkos_device.hpp"

namespace voxfuse::detail {
namespace cuda {

DeviceFacts facts_of(const Kokkos::Cuda& exec) {
  const cudaDeviceProp& properties = exec.cuda_device_prop();
  // The tensor-core engines' estimates are fitted against this rate. A higher one misranks them.
  constexpr double fitted_bytes_per_second = 2.5e12;
  // Asking takes up to a millisecond, and a node's GPUs are alike.
  static const int kilohertz = [&] {
    int rate = 0;
    cudaDeviceGetAttribute(&rate, cudaDevAttrMemoryClockRate, exec.cuda_device());
    return rate;
  }();
  return {
      .is_cpu = false,
      .multiprocessors = properties.multiProcessorCount,
      .cycles_per_second = Gpu::cycles_per_second,
      .bytes_per_second = std::min(copied_bytes_per_second(kilohertz, properties.memoryBusWidth),
                                   fitted_bytes_per_second),
      .scratch_bytes = scratch_limit(exec),
      .shared_scratch_bytes = static_cast<int>(properties.sharedMemPerMultiprocessor)};
}

Gpu gpu_of(const Kokkos::Cuda& exec, const DeviceFacts& facts) {
  const cudaDeviceProp& properties = exec.cuda_device_prop();
  // Kokkos' own limit sets aside room for the largest team. It takes 8 bytes a thread.
  constexpr int reserved = 8 * gpu_team_size + 64;
  return {properties.multiProcessorCount, static_cast<int>(properties.sharedMemPerBlock) - reserved,
          static_cast<int>(properties.sharedMemPerBlockOptin), facts.bytes_per_second};
}

/// Code for sm_90a runs on no later GPU.
bool is_hopper(const Kokkos::Cuda& exec) {
  return exec.cuda_device_prop().major == 9 && exec.cuda_device_prop().minor == 0;
}

std::vector<EngineEntry> own_engines(const Kokkos::Cuda& exec, const DeviceFacts& facts) {
  [[maybe_unused]] const auto entry = [&](const char* name, auto* offer) {
    const Gpu gpu = gpu_of(exec, facts);
    return EngineEntry{name, [=](const Problem& problem) { return offer(exec, gpu, problem); }};
  };
  std::vector<EngineEntry> engines;
#ifdef VOXFUSE_HAS_MMA
  engines = {entry("mma", offer_mma), entry("thin", offer_thin), entry("banded", offer_banded)};
#endif
#ifdef VOXFUSE_HAS_PIPELINED
  if (is_hopper(exec)) engines.push_back(entry("pipelined", offer_pipelined));
#endif
  return engines;
}

class CudaDevice final : public KokkosDevice<Kokkos::Cuda> {
 public:
  explicit CudaDevice(const Kokkos::Cuda& exec) : CudaDevice(exec, facts_of(exec)) {}

  /// CUDA has staged pageable memory when the call returns.
  void enqueue_upload(std::byte* target, std::span<const std::byte> source) const override {
    start_upload(target, source);
  }

  /// No enqueued work can still write to pageable memory.
  void download(std::span<std::byte> target, const Borrowed& source) const override {
    cudaPointerAttributes place{};
    if (!source.is_on_host() || cudaPointerGetAttributes(&place, source.data) != cudaSuccess ||
        place.type != cudaMemoryTypeUnregistered) {
      return KokkosDevice::download(target, source);
    }
    std::copy_n(static_cast<const std::byte*>(source.data), target.size(), target.data());
  }

#ifdef VOXFUSE_HAS_MMA
  [[nodiscard]] std::unique_ptr<const Correlator> correlator(
      const CorrelationProblem& problem, const std::vector<std::string>& without) const override {
    std::unique_ptr<const Correlator> own;
    const auto consider = [&](const char* name, auto* offer) {
      if (std::ranges::count(without, name) > 0) return;
      auto offered = offer(exec(), gpu_of(exec(), facts()), problem);
      if (offered && (!own || offered->seconds() < own->seconds())) own = std::move(offered);
    };
    consider("mma", mma_correlator);
#ifdef VOXFUSE_HAS_PIPELINED
    if (is_hopper(exec())) consider("pipelined", pipelined_correlator);
#endif
    return own ? std::move(own) : KokkosDevice::correlator(problem, without);
  }

  using KokkosDevice::launch;
  void launch(ElementType type, const AttentionArguments& arguments) const override {
    if (type != ElementType::float32) return KokkosDevice::launch(type, arguments);
    launch_attention(attention_label(), exec(), arguments);
  }

  [[nodiscard]] double measure_tensor_flops() const override {
#ifdef VOXFUSE_HAS_PIPELINED
    if (exec().cuda_device_prop().major != 9) return 0;  // it is then compiled for sm_90a
#endif
    return measure_peak(exec());
  }
#endif

  [[nodiscard]] bool holds(const void* data) const override {
    cudaPointerAttributes place{};
    return cudaPointerGetAttributes(&place, data) == cudaSuccess &&
           place.type == cudaMemoryTypeDevice && place.device == exec().cuda_device();
  }

  [[nodiscard]] std::size_t free_bytes() const override {
    std::size_t left = 0;
    std::size_t total = 0;
    const bool is_known = cudaSetDevice(exec().cuda_device()) == cudaSuccess &&
                          cudaMemGetInfo(&left, &total) == cudaSuccess;
    return is_known ? left : exec().cuda_device_prop().totalGlobalMem;
  }

 private:
  CudaDevice(const Kokkos::Cuda& exec, const DeviceFacts& facts)
      : KokkosDevice(exec, facts, engines_of(exec, facts, own_engines(exec, facts), facts)) {}
};

}  // namespace cuda

template <>
struct DeviceOf<Kokkos::Cuda> : std::type_identity<cuda::CudaDevice> {};

template std::shared_ptr<const Device> make_device(const Kokkos::Cuda&);

}  // namespace voxfuse::detail
