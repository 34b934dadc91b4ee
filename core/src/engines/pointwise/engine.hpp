// The engine for kernels of one tap with few output channels, on every back end.
#pragma once

#include <memory>
#include <string>

#include "common/text.hpp"
#include "engines/engine.hpp"
#include "engines/pointwise/kernel.hpp"

namespace voxfuse::detail {

template <class ExecutionSpace>
class PointwiseEngine final : public HostPackedEngine {
 public:
  PointwiseEngine(const ExecutionSpace& exec, const DeviceFacts& device, const Problem& problem,
                  const pointwise::Tiling& tiling)
      : exec_(exec), device_(device), problem_(problem), tiling_(tiling) {}

  [[nodiscard]] std::string describe_tile() const override {
    return text(tiling_.rows, " channels x ", describe(tiling_.boxes), ", ", tiling_.scratch_bytes,
                " bytes of scratch");
  }

  [[nodiscard]] double seconds() const override {
    return pointwise::estimate_seconds(tiling_, problem_, device_, M::on_host);
  }
  [[nodiscard]] bool applies_prologue() const override { return true; }
  [[nodiscard]] SliceLayout slices() const override { return layout_of(tiling_.boxes, 1); }

  [[nodiscard]] std::vector<std::byte> pack_on_host(
      std::span<const double> weights) const override {
    return pointwise::pack(tiling_, problem_.geometry, weights);
  }

  void launch(PackedAt packed, const Loader& input, const Program& program) const override {
    const pointwise::Kernel<M> kernel{tiling_, TableCursor(packed.weights).take<float>(0), input,
                                      program};
    launch_teams<4>(label_, exec_, tiling_.teams, tiling_.scratch_bytes, kernel);
  }

 private:
  using M = Machine<ExecutionSpace>;

  ExecutionSpace exec_;
  DeviceFacts device_;
  Problem problem_;
  pointwise::Tiling tiling_;
  std::string label_ = "voxfuse::convolve[pointwise]";
};

template <class ExecutionSpace>
Offer offer_pointwise(const ExecutionSpace& exec, const DeviceFacts& device,
                      const Problem& problem) {
  if (std::string reason = pointwise::refusal_of(problem); !reason.empty())
    return {.refusal = reason};
  const auto tiling = pointwise::choose_tiling(problem, device.scratch_bytes);
  if (!tiling) return {.refusal = "its slices cannot hold " + to_string(problem.demands)};
  return {.engine =
              std::make_unique<PointwiseEngine<ExecutionSpace>>(exec, device, problem, *tiling)};
}

}  // namespace voxfuse::detail
