// The engine that takes every problem on every execution space.
#pragma once

#include <memory>
#include <string>

#include "engine.hpp"
#include "portable/kernel.hpp"
#include "portable/tiling.hpp"
#include "text.hpp"

namespace voxfuse::detail {

template <class ExecutionSpace>
class PortableEngine final : public Engine {
 public:
  PortableEngine(const ExecutionSpace& exec, const Problem& problem)
      : exec_(exec),
        problem_(problem),
        layout_(portable::choose_layout(problem, portable::ThreadTile<on_host>::channels,
                                        scratch_limit(exec))) {}

  [[nodiscard]] std::string describe_tile() const override {
    const portable::Tiling& tiling = layout_.tiling;
    return text(tiling.block_channels, " channels x ", tiling.columns, " voxels, ",
                tiling.stage_depth, " products a stage, ", tiling.phases.divisor(), " phase(s), ",
                tiling.scratch_bytes, " bytes of scratch");
  }

  [[nodiscard]] double seconds() const override {
    // Gathering a value costs about as much as this many multiply-adds.
    constexpr double gather_cost = 16;
    constexpr double multiply_adds_per_second = on_host ? 8e9 : 1.5e13;
    const portable::Tiling& tiling = layout_.tiling;
    const double pairs = 1.0 * tiling.taps * tiling.in_channels / tiling.phases.divisor();
    return pairs * tiling.teams * tiling.columns * (tiling.block_channels + gather_cost) /
           multiply_adds_per_second;
  }

  [[nodiscard]] SliceCounts slices() const override {
    const portable::Tiling& tiling = layout_.tiling;
    return {tiling.groups.divisor() * tiling.blocks_per_group.divisor(),
            tiling.runs.divisor() * tiling.phases.divisor()};
  }

  [[nodiscard]] std::vector<std::byte> pack(std::span<const double> weights) const override {
    return portable::pack(problem_, layout_, weights);
  }

  void launch(const std::byte* packed, const Loader& input, const Program& program) const override {
    if (problem_.type == ElementType::float32) {
      launch_typed<float>(packed, input, program);
    } else {
      launch_typed<double>(packed, input, program);
    }
  }

 private:
  static constexpr bool on_host = is_host<ExecutionSpace>;

  template <class T>
  void launch_typed(const std::byte* packed, const Loader& input, const Program& program) const {
    TableCursor tables(packed);
    const portable::Kernel<T, on_host> kernel{
        .tiling = layout_.tiling,
        .phases = tables.take<portable::Phase>(layout_.phases.size()),
        .tap_offsets = tables.take<Index3>(layout_.tap_offsets.size()),
        .weights = tables.take<T>(0),
        .input = input,
        .program = program};
    constexpr int teams_per_core = sizeof(T) == sizeof(float) ? 4 : 3;
    launch_teams<teams_per_core>(label_, exec_, layout_.tiling.teams, layout_.tiling.scratch_bytes,
                                 kernel);
  }

  ExecutionSpace exec_;
  Problem problem_;
  portable::Layout layout_;
  std::string label_ = "voxfuse::convolve[portable]";
};

template <class ExecutionSpace>
Offer offer_portable(const ExecutionSpace& exec, const Problem& problem) {
  return {.engine = std::make_unique<PortableEngine<ExecutionSpace>>(exec, problem)};
}

}  // namespace voxfuse::detail
