// The engine for depthwise layers and others with few channels in a group, on every back end.
#pragma once

#include <algorithm>
#include <memory>
#include <string>

#include "common/text.hpp"
#include "engines/engine.hpp"
#include "engines/stencil/kernel.hpp"
#include "engines/stencil/marching_kernel.hpp"

namespace voxfuse::detail {

template <class ExecutionSpace>
class StencilEngine final : public HostPackedEngine {
 public:
  StencilEngine(const ExecutionSpace& exec, const DeviceFacts& device, const Geometry& geometry,
                const stencil::Tiling& tiling)
      : exec_(exec), device_(device), geometry_(geometry), tiling_(tiling) {}

  [[nodiscard]] std::string describe_tile() const override {
    return text(stencil::Tiling::block_channels, " channels x ", describe(tiling_.boxes), ", ",
                tiling_.marches ? "marching, " : text(tiling_.stages, " stage(s), "),
                tiling_.scratch_bytes, " bytes of scratch");
  }

  [[nodiscard]] double seconds() const override {
    if (M::on_host) return tiling_.instructions / 6e9;
    constexpr double instructions_per_cycle = 71.3;  // of a multiprocessor with two teams or more
    const double idleness = std::max(1.0, 1.0 * device_.in_all(2) / std::max(tiling_.teams, 1));
    return tiling_.instructions * idleness /
           (instructions_per_cycle * device_.total_cycles_per_second());
  }

  [[nodiscard]] SliceLayout slices() const override {
    return layout_of(tiling_.boxes, tiling_.blocks.divisor());
  }

  [[nodiscard]] WeightFormat format() const override { return stencil::format_of(tiling_); }
  [[nodiscard]] std::vector<std::byte> pack_on_host(
      std::span<const double> weights) const override {
    return stencil::pack(tiling_, geometry_, weights);
  }

  void launch(PackedAt packed, const Loader& input, const Program& program) const override {
    const stencil::Arguments arguments{tiling_, TableCursor(packed.weights).take<float>(0), input,
                                       program};
    const auto launch_kernel = [&](const auto& kernel) {
      launch_teams<4>(label_, exec_, tiling_.teams, tiling_.scratch_bytes, kernel);
    };
    if (tiling_.marches && tiling_.size == 3) {
      launch_kernel(stencil::MarchingKernel<M, 3>{arguments});
    } else if (tiling_.marches) {
      launch_teams<3>(label_, exec_, tiling_.teams, tiling_.scratch_bytes,
                      stencil::MarchingKernel<M, 5>{arguments});
    } else if (tiling_.size == 3) {
      launch_kernel(stencil::Kernel<M, 3>{arguments});
    } else if (tiling_.size == 5) {
      launch_kernel(stencil::Kernel<M, 5>{arguments});
    } else {
      launch_kernel(stencil::Kernel<M, 7>{arguments});
    }
  }

 private:
  using M = Machine<ExecutionSpace>;

  ExecutionSpace exec_;
  DeviceFacts device_;
  Geometry geometry_;
  stencil::Tiling tiling_;
  std::string label_ = "voxfuse::convolve[stencil]";
};

template <class ExecutionSpace>
Offer offer_stencil(const ExecutionSpace& exec, const DeviceFacts& device, const Problem& problem) {
  if (std::string reason = stencil::refusal_of(problem); !reason.empty())
    return {.refusal = reason};
  const auto tiling = stencil::choose_tiling(problem, device);
  if (!tiling) return {.refusal = "no such tile, with its halo, fits team scratch"};
  return {.engine = std::make_unique<StencilEngine<ExecutionSpace>>(exec, device, problem.geometry,
                                                                    *tiling)};
}

}  // namespace voxfuse::detail
