// The engine that takes every problem on every execution space.
#pragma once

#include <algorithm>
#include <memory>
#include <string>
#include <utility>

#include "common/text.hpp"
#include "engines/engine.hpp"
#include "engines/portable/kernel.hpp"
#include "engines/portable/tiling.hpp"

namespace voxfuse::detail {

template <class ExecutionSpace>
class PortableEngine final : public HostPackedEngine {
 public:
  PortableEngine(const ExecutionSpace& exec, const DeviceFacts& device, const Problem& problem,
                 portable::Layout layout)
      : exec_(exec), device_(device), problem_(problem), layout_(std::move(layout)) {}

  [[nodiscard]] std::string describe_tile() const override {
    const portable::Tiling& tiling = layout_.tiling;
    return text(tiling.block_channels, " channels x ", describe(tiling.boxes), ", ",
                tiling.stage_depth, " products a stage, ", tiling.scratch_bytes,
                " bytes of scratch");
  }

  [[nodiscard]] double seconds() const override {
    // Gathering a value, and finishing a column, cost about as much as this many multiply-adds.
    constexpr double gather_cost = 16;
    constexpr double column_cost = 400;
    constexpr double multiply_adds_per_cycle = 53.5;  // of a multiprocessor
    const double multiply_adds_per_second =
        M::on_host ? 8e9 : multiply_adds_per_cycle * device_.total_cycles_per_second();
    const portable::Tiling& tiling = layout_.tiling;
    const double column =
        1.0 * tiling.taps * tiling.in_channels * (tiling.block_channels + gather_cost) / split_k() +
        column_cost * static_cast<double>(layout_.phase_taps.size());
    // A GPU needs two teams on each multiprocessor to be busy.
    const int teams = M::on_host ? tiling.teams : std::max(tiling.teams, device_.in_all(2));
    return column * tiling.columns * tiling.boxes.stack * teams / multiply_adds_per_second;
  }

  [[nodiscard]] SliceLayout slices() const override {
    const portable::Tiling& tiling = layout_.tiling;
    return layout_of(tiling.boxes, tiling.groups.divisor() * tiling.blocks_per_group.divisor());
  }

  [[nodiscard]] int split_k() const override { return layout_.tiling.split_k.divisor(); }

  [[nodiscard]] std::vector<std::byte> pack_on_host(
      std::span<const double> weights) const override {
    return portable::pack(problem_, layout_, weights);
  }

  void launch(PackedAt packed, const Loader& input, const Program& program) const override {
    if (problem_.type == ElementType::float32) {
      launch_typed<float>(packed.weights, input, program);
    } else {
      launch_typed<double>(packed.weights, input, program);
    }
  }

 private:
  using M = Machine<ExecutionSpace>;

  template <class T>
  void launch_typed(const std::byte* packed, const Loader& input, const Program& program) const {
    TableCursor tables(packed);
    const portable::Kernel<M, T> kernel{
        .tiling = layout_.tiling,
        .phase_taps = tables.take<portable::TapRange>(layout_.phase_taps.size()),
        .tap_offsets = tables.take<Index3>(layout_.tap_offsets.size()),
        .weights = tables.take<T>(0),
        .input = input,
        .program = program};
    constexpr int teams_per_core = sizeof(T) == sizeof(float) ? 4 : 3;
    launch_teams<teams_per_core>(label_, exec_, layout_.tiling.teams, layout_.tiling.scratch_bytes,
                                 kernel);
  }

  ExecutionSpace exec_;
  DeviceFacts device_;
  Problem problem_;
  portable::Layout layout_;
  std::string label_ = "voxfuse::convolve[portable]";
};

template <class ExecutionSpace>
Offer offer_portable(const ExecutionSpace& exec, const DeviceFacts& device,
                     const Problem& problem) {
  using Tile = portable::ThreadTile<Machine<ExecutionSpace>::on_host>;
  auto layout = portable::choose_layout(problem, Tile::channels, device.scratch_bytes);
  if (!layout) return {.refusal = "its slices cannot hold " + to_string(problem.demands)};
  if (problem.may_split_k)
    portable::choose_split_k(layout->tiling, device, Machine<ExecutionSpace>::on_host);
  return {.engine = std::make_unique<PortableEngine<ExecutionSpace>>(exec, device, problem,
                                                                     std::move(*layout))};
}

}  // namespace voxfuse::detail
