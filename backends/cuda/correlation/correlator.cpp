#include "cuda/correlation/kernel.hpp"
#include "cuda/engines.hpp"
#include "cuda/large_scratch.hpp"

namespace voxfuse::detail::cuda {
namespace {

class MmaCorrelator final : public Correlator {
 public:
  MmaCorrelator(const Kokkos::Cuda& exec, const MmaCorrelationTiling& tiling, Index3 voxels)
      : exec_(exec), tiling_(tiling), voxels_(voxels) {}

  [[nodiscard]] std::string name() const override { return "mma"; }
  [[nodiscard]] int parts() const override { return tiling_.parts; }
  [[nodiscard]] double seconds() const override { return tiling_.cycles / Gpu::cycles_per_second; }

  void launch(const TensorRef& outputs, const Loader& inputs, void* sums) const override {
    const auto source_for = [](const Loader& loader, const Divider& channels) {
      return FactorSource{
          loader, has_packets(loader.tensor, channels.divisor(), MmaCorrelationTiling::octet)};
    };
    const MmaCorrelationArguments work{
        tiling_, source_for({outputs, voxels_}, tiling_.out_channels),
        source_for(inputs, tiling_.in_channels), static_cast<float*>(sums)};
    const auto run = [&](const auto& kernel) {
      launch_large_teams<gpu_team_size>(label_, exec_, tiling_.teams, tiling_.scratch_bytes,
                                        kernel);
    };
    if (tiling_.pieces == 3) return run(MmaCorrelationKernel<3>{work});
    if (tiling_.pieces == 2) return run(MmaCorrelationKernel<2>{work});
    if (outputs.storage == Storage::bfloat16) return run(MmaCorrelationKernel<1>{work});
    run(MmaCorrelationKernel<1, Float16>{work});
  }

 private:
  Kokkos::Cuda exec_;
  MmaCorrelationTiling tiling_;
  Index3 voxels_;
  std::string label_ = "voxfuse::correlate";
};

}  // namespace

std::unique_ptr<const Correlator> mma_correlator(const Kokkos::Cuda& exec, const Gpu& gpu,
                                                 const CorrelationProblem& problem) {
  const std::optional<MmaCorrelationTiling> tiling = tile_correlation(gpu, problem);
  if (!tiling) return nullptr;
  return std::make_unique<MmaCorrelator>(exec, *tiling, problem.geometry.output());
}

}  // namespace voxfuse::detail::cuda
