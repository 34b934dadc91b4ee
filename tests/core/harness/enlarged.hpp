// Judges every element of a huge result. The input repeats a small block, so the result repeats
// what the reference gives for three periods of it.
#pragma once

#include <functional>
#include <set>
#include <string>

#include "core/harness/check.hpp"

namespace voxfuse::test {

struct Enlarged {
  /// With five axes, which its steps keep. For a statistic over voxels, the padding must be
  /// circular and the extents multiples of the period.
  Problem problem{};
  /// Of the input, a multiple of strides and pools. An odd factor shows an offset that wraps.
  Extents period{};
  /// Each plane of the period fills a run of planes, so a statistic needs its far end. Nothing may
  /// then reach from one plane to the next.
  bool stretches_depth = false;
  /// Gives an input value from its index in the period and a drawn one.
  std::function<double(const Extents&, double)> input{};
  /// The result is the reference's times the number of blocks to this power: 1 for a sum over all
  /// voxels, and -1 for a softmax.
  int power_of_blocks = 0;
  bool ill_conditioned = false;         ///< as in `Judging`
  std::set<std::string> may_decline{};  ///< engines whose limits it is past
};

/// Checks the result under each setup, on every engine of the default execution space that takes
/// the problem. Skips where the memory is short.
void check_enlarged(const Enlarged& enlarged, const Setups& setups = {Setup{}});

}  // namespace voxfuse::test
