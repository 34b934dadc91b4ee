// A sweep cut into blocks. Those that differ only in their position are a class, and share a plan.
#pragma once

#include <array>
#include <cstddef>
#include <map>
#include <optional>
#include <vector>

#include "streaming/block_sizes.hpp"

namespace voxfuse::detail {

class Blocking {
 public:
  /// Plans every shape of block. Gives up once the sweep needs more than `budget`, with `kept`
  /// beside it.
  static std::optional<Blocking> within(const SweepPart& part, const BlockSize& size,
                                        std::size_t budget, std::size_t kept);

  [[nodiscard]] const SweepPart& part() const { return part_; }
  /// For each given value that a block reads, a box around all such reads.
  [[nodiscard]] const std::map<int, Box>& reach() const { return reach_; }
  [[nodiscard]] const BlockSize& size() const { return size_; }
  [[nodiscard]] const Footprint& footprint() const { return footprint_; }
  [[nodiscard]] std::size_t classes() const;
  [[nodiscard]] std::size_t blocks_in(std::size_t block_class) const;
  [[nodiscard]] Region block(std::size_t block_class, std::size_t index) const;
  [[nodiscard]] NetworkSchedule schedule(std::size_t block_class) const;

 private:
  using Slabs = std::vector<Range>;

  Blocking(const SweepPart& part, const BlockSize& size);
  [[nodiscard]] std::array<const Slabs*, 3> slabs_of(std::size_t block_class) const;

  /// One for each shape of block.
  [[nodiscard]] std::vector<std::size_t> sample_classes() const;

  SweepPart part_;
  BlockSize size_;
  /// For each axis, the slabs in groups of like ones. A class takes one group from each.
  std::array<std::vector<Slabs>, 3> groups_;
  std::map<int, Box> reach_;
  Footprint footprint_;
  std::map<std::size_t, NetworkSchedule> schedules_;  ///< of some classes; others are made again
};

}  // namespace voxfuse::detail
