// One way to divide a graph into sweeps, with this rank's part of each.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "distributed/ownership.hpp"
#include "streaming/blocking.hpp"
#include "streaming/ranks.hpp"

namespace voxfuse::detail {

/// For each sweep; none where this rank is idle.
using Blockings = std::vector<std::optional<Blocking>>;

class SweepPlan {
 public:
  /// Keeps a reference to the setting.
  SweepPlan(const StreamSetting& setting, Sweeps sweeps, const Ranks& ranks);
  SweepPlan(const SweepPlan&) = delete;
  SweepPlan& operator=(const SweepPlan&) = delete;

  [[nodiscard]] const Sweeps& sweeps() const { return sweeps_; }
  [[nodiscard]] const Ownership& ownership() const { return ownership_; }
  /// On the host for a whole run: summaries, values with no volume axes, and copies of constants.
  [[nodiscard]] std::size_t kept_bytes() const { return kept_bytes_; }

  /// What `fit` is likely to give, without planning a block. Infinite if it must fail.
  [[nodiscard]] double likely_seconds(std::size_t budget) const;
  /// The fastest blocks within the budget.
  [[nodiscard]] std::optional<Blockings> fit(std::size_t budget) const;
  /// The least budget with which `fit` succeeds, or `limit` if that is less.
  [[nodiscard]] std::size_t least_budget(std::size_t limit) const;

 private:
  struct Choices {
    SweepPart part;
    std::vector<BlockSize> sizes{};  ///< by falling size
  };

  [[nodiscard]] std::size_t budget_of(const Footprint& footprint) const;
  [[nodiscard]] Region region_of(const Sweep& sweep, int rank) const;

  const StreamSetting& setting_;
  Sweeps sweeps_;
  Ownership ownership_;
  std::vector<Choices> choices_;
  std::size_t kept_bytes_ = 0;
};

}  // namespace voxfuse::detail
