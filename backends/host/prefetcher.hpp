// Lists the cache lines that a team will read and write next, for the products to ask for one at a
// time. A box's rows are too short and too many for the CPU's own prefetchers, and a CPU drops
// requests that come in bursts.
#pragma once

#include <cstdint>

#include "kernel/indexing.hpp"

namespace voxfuse::detail::host {

inline constexpr int line_bytes = 64;

/// Hands out a list of lines evenly over the turns of a loop, repeating them if they are fewer.
struct PrefetchTurns {
  static constexpr unsigned fraction_bits = 16;

  const std::uintptr_t* lines;
  unsigned step;
  unsigned position = 0;

  KOKKOS_FORCEINLINE_FUNCTION void turn() {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): it is never read through
    __builtin_prefetch(reinterpret_cast<const char*>(lines[position >> fraction_bits]));
    position += step;
  }
};

class Prefetcher {
 public:
  void clear();

  /// A box of some channels. Nothing is fetched if it has gaps between its elements.
  void add(const TensorRef& tensor, int sample, int first_channel, int channels, Index3 origin,
           Index3 extents);

  /// Spreads all that was added over so many multiply-adds of vectors.
  void spread_over(double work) {
    constexpr double haste = 1.2;
    rate_ = static_cast<float>(haste * lines_ / (work + 1));
  }

  /// The lines that are due during so much work, in a loop of so many turns.
  KOKKOS_FORCEINLINE_FUNCTION PrefetchTurns take(int work, int turns) {
    credit_ += rate_ * static_cast<float>(work);
    const int due = lesser(static_cast<int>(credit_), lesser(turns, most_lines));
    credit_ -= static_cast<float>(due);
    int count = 0;
    while (count < due && (next_ < end_ || start_row())) {
      std::uintptr_t line = next_;
      for (const std::uintptr_t end = end_; line < end && count < due; line += line_bytes) {
        due_[count++] = line;
      }
      next_ = line;
    }
    if (count == 0) {
      due_[0] = reinterpret_cast<std::uintptr_t>(this);
      return {due_, 0};
    }
    return {due_, (static_cast<unsigned>(count) << PrefetchTurns::fraction_bits) / turns};
  }

 private:
  static constexpr int most_regions = 4;
  static constexpr int most_lines = 128;

  /// Rows of bytes, along three axes from the fastest.
  struct Region {
    std::uintptr_t first;
    std::int64_t row_bytes;
    int counts[3];
    std::int64_t strides[3];
  };

  KOKKOS_FORCEINLINE_FUNCTION bool start_row() {
    if (current_ == count_) return false;
    const Region& region = regions_[current_];
    const std::uintptr_t first = region.first + index_[0] * region.strides[0] +
                                 index_[1] * region.strides[1] + index_[2] * region.strides[2];
    next_ = first / line_bytes * line_bytes;
    end_ = first + region.row_bytes;
    int axis = 0;
    while (axis < 3 && ++index_[axis] == region.counts[axis]) index_[axis++] = 0;
    if (axis == 3) ++current_;
    return true;
  }

  std::uintptr_t due_[most_lines];
  Region regions_[most_regions];
  int count_ = 0;
  double lines_ = 0;
  int current_ = 0;
  int index_[3]{};
  std::uintptr_t next_ = 0;
  std::uintptr_t end_ = 0;
  float rate_ = 0;
  float credit_ = 0;
};

}  // namespace voxfuse::detail::host
