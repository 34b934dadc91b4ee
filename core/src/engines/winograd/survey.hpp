// Works out the rule for Winograd's method from a layer's weights.
#pragma once

#include <span>
#include <vector>

#include "engines/winograd/rule.hpp"
#include "graph/geometry.hpp"

namespace voxfuse::detail::winograd {

/// Along one axis. With no finite points it passes its one input on.
struct FilterPoints {
  std::span<const double> finite{};
  int outputs = 1;
};

struct Survey {
  Rule rule;
  /// For each input channel, in proportion to the size of its weights. The least is 1, so that no
  /// input vanishes.
  std::vector<float> channel_scales;
};

/// An engine sums at most `chain` products from zero, and then adds those sums up.
Survey survey(const Geometry& geometry, std::span<const double> weights, FilterPoints along_d,
              FilterPoints along_h, int chain);

}  // namespace voxfuse::detail::winograd
