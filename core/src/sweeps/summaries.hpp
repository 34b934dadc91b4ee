// Joins the values of a `Summary` over blocks and ranks, on the host and in double.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include <voxfuse/detail/peers.hpp>
#include "graph/node.hpp"
#include "kernel/summary.hpp"

namespace voxfuse::detail {

/// The same parts in the same order give the same bits.
class SummaryTotal {
 public:
  /// Parts and the result are row-major (1, n, c, 4), in the type of the arithmetic.
  SummaryTotal(const Node& summary, ElementType arithmetic);

  void add(std::span<const std::byte> part);
  /// Leaves every rank with the total of all. Some may have added nothing.
  void join_ranks(Peers& peers);
  void write(std::span<std::byte> result) const;

  /// Of a part, and of the result.
  [[nodiscard]] std::size_t bytes() const { return totals_.size() * 4 * size_of(arithmetic_); }

 private:
  void add_ranks(const std::vector<std::vector<std::byte>>& parts);
  void join_own_share(Peers& peers);
  template <class T>
  void add_as(std::span<const std::byte> part);
  template <class T>
  void write_as(std::span<std::byte> result) const;

  Reducer reducer_;
  ElementType arithmetic_;
  std::vector<Partial<double>> totals_;
  bool is_empty_ = true;
};

}  // namespace voxfuse::detail
