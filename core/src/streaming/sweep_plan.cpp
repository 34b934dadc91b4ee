#include "streaming/sweep_plan.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "tensor/layout.hpp"

namespace voxfuse::detail {

SweepPlan::SweepPlan(const StreamSetting& setting, Sweeps sweeps, const Ranks& ranks)
    : setting_(setting),
      sweeps_(std::move(sweeps)),
      ownership_(sweeps_.nodes, sweeps_.axes,
                 even_blocks(volume_of(sweeps_.nodes, sweeps_.axes), ranks.count())) {
  for (const Sweep& sweep : sweeps_.list) {
    Choices& choices =
        choices_.emplace_back(Choices{{&setting, &sweeps_, &sweep, region_of(sweep, ranks.own())}});
    if (!choices.part.is_idle()) choices.sizes = block_sizes_for(choices.part);
    for (const int target : sweep.targets) {
      const Node& node = sweeps_.nodes[target];
      if (node.is<OutputPort>() || !ownership_.is_replicated(target)) continue;
      kept_bytes_ += static_cast<std::size_t>(node.shape.elements()) *
                     (node.is<Summary>() ? sizeof(double) : size_of(setting.arithmetic()));
    }
  }
  for (const Node& node : sweeps_.nodes) {
    const auto* constant = node.as<Tensor>();
    if (constant && !borrow(*constant).is_on_host()) kept_bytes_ += span_bytes(constant->spec());
  }
}

Region SweepPlan::region_of(const Sweep& sweep, int rank) const {
  const int value = sweeps_.boxed(sweep.targets.front());
  if (sweeps_.nodes[value].shape.elements() == 0) return {};
  const Box owned = ownership_.box(value, rank);
  Region region;
  for (std::size_t axis = 0; axis < region.size(); ++axis) {
    const int position = sweeps_.axes[value][axis];
    region[axis] = position == no_axis ? Range{0, 1} : range_of(owned, position);
  }
  return region;
}

std::size_t SweepPlan::budget_of(const Footprint& footprint) const {
  return budget_for(setting_, allocations_for(setting_, footprint), kept_bytes_);
}

double SweepPlan::likely_seconds(std::size_t budget) const {
  double total = kept_bytes_ <= budget ? 0 : HUGE_VAL;
  for (const Choices& choices : choices_) {
    double least = choices.sizes.empty() ? 0 : HUGE_VAL;
    for (const BlockSize& size : choices.sizes) {
      if (budget_of(size.guess) > budget) continue;
      // The guess counts one inner tensor, where a block mostly has two. If it may not fit, the
      // next smaller one will take longer.
      Footprint likely = size.guess;
      likely.workspace *= 2;
      least = std::min(least, size.seconds * (budget_of(likely) > budget ? 2 : 1));
    }
    total += least;
  }
  return total;
}

std::optional<Blockings> SweepPlan::fit(std::size_t budget) const {
  if (kept_bytes_ > budget) return std::nullopt;
  Blockings blockings;
  for (const Choices& choices : choices_) {
    std::vector<BlockSize> sizes = choices.sizes;
    std::ranges::sort(sizes, {}, &BlockSize::seconds);
    std::optional<Blocking>& blocking = blockings.emplace_back();
    for (auto size = sizes.begin(); size != sizes.end() && !blocking; ++size)
      blocking = Blocking::within(choices.part, *size, budget, kept_bytes_);
    if (!blocking && !sizes.empty()) return std::nullopt;
  }
  return blockings;
}

std::size_t SweepPlan::least_budget(std::size_t limit) const {
  std::size_t most = kept_bytes_;
  for (const Choices& choices : choices_) {
    std::size_t least = choices.sizes.empty() ? 0 : limit;
    // The smallest blocks need not be the least, as an engine's packing depends on their size.
    for (auto size = choices.sizes.rbegin(); size != choices.sizes.rend() && least > most; ++size) {
      if (const auto blocking = Blocking::within(choices.part, *size, least - 1, kept_bytes_))
        least = std::max(budget_of(size->guess), budget_of(blocking->footprint()));
    }
    most = std::max(most, least);
  }
  return std::min(most, limit);
}

}  // namespace voxfuse::detail
