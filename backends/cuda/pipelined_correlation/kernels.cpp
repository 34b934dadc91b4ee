#include "cuda/pipelined_correlation/kernel.hpp"

#include "cuda/engines.hpp"

namespace voxfuse::detail::cuda {
namespace pipelined_correlation {
namespace {

class PipelinedCorrelator final : public Correlator {
 public:
  PipelinedCorrelator(const Kokkos::Cuda& exec, const Tiling& tiling, Index3 outputs)
      : exec_(exec), tiling_(tiling), outputs_(outputs) {}

  [[nodiscard]] std::string name() const override { return "pipelined"; }
  [[nodiscard]] int parts() const override { return tiling_.parts; }
  [[nodiscard]] double seconds() const override { return tiling_.cycles / Gpu::cycles_per_second; }

  void launch(const TensorRef& outputs, const Loader& inputs, void* sums) const override {
    const Arguments work{tiling_,
                         {source_for({outputs, outputs_}, tiling_.out_channels, tiling_.outputs),
                          source_for(inputs, tiling_.in_channels, tiling_.inputs)},
                         static_cast<float*>(sums)};
    const auto run = [&](const auto& kernel) {
      launch_large_teams<team_threads>(label_, exec_, tiling_.teams, tiling_.scratch_bytes, kernel);
    };
    if (tiling_.units == 2) return run(CorrelationKernel<2>{work});
    if (tiling_.units == 3) return run(CorrelationKernel<3>{work});
    if (tiling_.units == 4) return run(CorrelationKernel<4>{work});
    run(CorrelationKernel<6>{work});
  }

 private:
  [[nodiscard]] Source source_for(const Loader& loader, const Divider& channels,
                                  const StagedFactor& factor) const {
    const TensorRef& tensor = loader.tensor;
    const int bytes = stored_bytes<float>(tensor);
    const int cell_step = group_threads / factor.octets;
    return {{loader, has_packets(tensor, channels.divisor(), Tiling::entry_bytes / bytes)},
            Divider(tensor.c == 1 ? factor.octets : cell_step),
            cell_step};
  }

  Kokkos::Cuda exec_;
  Tiling tiling_;
  Index3 outputs_;
  std::string label_ = "voxfuse::correlate";
};

}  // namespace
}  // namespace pipelined_correlation

std::unique_ptr<const Correlator> pipelined_correlator(const Kokkos::Cuda& exec, const Gpu& gpu,
                                                       const CorrelationProblem& problem) {
  const auto tiling = pipelined_correlation::choose_tiling(gpu, problem);
  if (!tiling) return nullptr;
  return std::make_unique<pipelined_correlation::PipelinedCorrelator>(exec, *tiling,
                                                                      problem.geometry.output());
}

}  // namespace voxfuse::detail::cuda
