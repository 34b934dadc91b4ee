// The engines for GPUs without tensor-core engines: register tiles in plain Kokkos, by the direct
// method or with Winograd's filter along h.
#pragma once

#include <algorithm>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "common/text.hpp"
#include "engines/tiled/direct_kernel.hpp"
#include "engines/tiled/winograd_kernel.hpp"

namespace voxfuse::detail {

template <class ExecutionSpace>
class TiledEngine final : public HostPackedEngine {
 public:
  TiledEngine(const ExecutionSpace& exec, const DeviceFacts& device, tiled::Layer layer,
              const tiled::Tiling& tiling)
      : exec_(exec),
        device_(device),
        layer_(std::move(layer)),
        tiling_(tiling),
        label_(filters() ? "voxfuse::convolve[tiled_winograd]" : "voxfuse::convolve[tiled]") {}

  [[nodiscard]] std::string describe_tile() const override {
    return text(tiling_.block_channels, " channels x ", describe(tiling_.boxes), ", ",
                filters() ? text(tiling_.strip_rows, " rows from 8 points, ") : "",
                tiling_.stage_channels, " input channel(s) a stage, ", tiling_.scratch_bytes,
                " bytes of scratch");
  }

  [[nodiscard]] double seconds() const override {
    return tiled::seconds_of(layer_, tiling_, device_);
  }

  [[nodiscard]] SliceLayout slices() const override {
    return layout_of(tiling_.boxes, tiling_.groups.divisor() * tiling_.blocks_per_group.divisor());
  }

  [[nodiscard]] int split_k() const override { return tiling_.split_k.divisor(); }

  [[nodiscard]] WeightFormat format() const override { return {tiling_.block_channels}; }
  [[nodiscard]] std::vector<std::byte> tables() const override {
    return tiled::term_tables(layer_, tiling_);
  }
  [[nodiscard]] std::vector<std::byte> pack_on_host(
      std::span<const double> weights) const override {
    return tiled::pack(layer_, tiling_, weights);
  }

  void launch(PackedAt packed, const Loader& input, const Program& program) const override {
    const tiled::Arguments arguments{tiling_, tiled::tables_in(packed, layer_, tiling_), input,
                                     program};
    const auto launch_kernel = [&](const auto& kernel) {
      launch_teams<tiled::teams_per_core>(label_, exec_, tiling_.teams, tiling_.scratch_bytes,
                                          kernel);
    };
    if (filters()) {
      launch_kernel(tiled::WinogradKernel<M>{arguments});
    } else if (tiling_.pattern < tiled::Plain::end) {
      launch_kernel(tiled::DirectKernel<M, tiled::Plain>{arguments});
    } else if (tiling_.pattern < tiled::Strided::end) {
      launch_kernel(tiled::DirectKernel<M, tiled::Strided>{arguments});
    } else {
      launch_kernel(tiled::DirectKernel<M, tiled::Spread>{arguments});
    }
  }

 private:
  using M = Machine<ExecutionSpace>;

  [[nodiscard]] bool filters() const { return layer_.method == tiled::Method::winograd; }

  ExecutionSpace exec_;
  DeviceFacts device_;
  tiled::Layer layer_;
  tiled::Tiling tiling_;
  std::string label_;
};

template <class ExecutionSpace>
Offer offer_tiled(const ExecutionSpace& exec, const DeviceFacts& device, const Problem& problem,
                  tiled::Method method) {
  if (std::string reason = tiled::refusal_of(problem, method); !reason.empty()) {
    return {.refusal = reason};
  }
  tiled::Layer layer = tiled::layer_of(problem.geometry, method);
  const std::vector<tiled::Tiling> tilings = tiled::tilings_of(problem, layer, device);
  if (tilings.empty()) return {.refusal = tiled::no_tiling};
  const tiled::Tiling best = tiled::fastest_of(tilings, layer, device);
  return {.engine =
              std::make_unique<TiledEngine<ExecutionSpace>>(exec, device, std::move(layer), best)};
}

}  // namespace voxfuse::detail
