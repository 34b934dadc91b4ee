// What pools, reductions and norms compute, and over which elements.
#pragma once

#include <vector>

#include "tensor/extents.hpp"

namespace voxfuse::detail {

/// `exponentials` finds the maximum and the sum of exp(x - maximum).
enum class Reducer { sum, max, min, moments, exponentials };

/// What a finished summary is turned into.
enum class Outcome {
  value,        ///< the scaled sum, the extreme, the mean or logsumexp
  centring,     ///< an `Affine` that subtracts the mean
  normalising,  ///< an `Affine` for a norm, or for softmax through `Op::scaled_exp`
  partial,      ///< a `Partial`, for a further merge
};

struct Statistic {
  Reducer reducer = Reducer::sum;
  Outcome outcome = Outcome::value;
  double scale = 1;
  double eps = 0;
};

struct WindowAxis {
  int extent = 1;  ///< of the source
  int outputs = 1;
  int size = 1;
  int stride = 1;
  int padding = 0;
  int copies = 1;  ///< neighbouring outputs that get each result, as the channels of a group
  /// If this range is not empty, a mean counts only the positions of a window that lie in it.
  int counted_begin = 0;
  int counted_end = 0;
};

/// The elements that share one result of a reduction.
struct Span {
  PerAxis<bool> over{};
  /// Along this axis, runs of `group_size` share a result, and each element gets a copy.
  int group_axis = -1;
  int group_size = 1;

  /// The axes that it runs along in a value of these extents. Those of one element do not count.
  [[nodiscard]] std::vector<int> axes_in(const PerAxis<int>& extents) const;
  /// Whether there are several voxels, and it takes them all.
  [[nodiscard]] bool takes_all_voxels(const PerAxis<int>& extents) const;
};

inline Span span_over(const std::vector<int>& axes) {
  Span span;
  for (const int axis : axes) span.over[axis] = true;
  return span;
}

PerAxis<WindowAxis> window_of(const Span& span, const PerAxis<int>& extents);

}  // namespace voxfuse::detail
