#pragma once

#include <cmath>
#include <numeric>
#include <span>
#include <vector>

#include "geometry.hpp"

namespace voxfuse::detail {

/// The Euclidean norm of each output channel's weights, which are in PyTorch's layout.
inline std::vector<double> weight_norms(const Geometry& geometry, std::span<const double> weights) {
  std::vector<double> norms;
  for (int group = 0; group < geometry.groups; ++group) {
    for (int out = 0; out < geometry.out_channels; ++out) {
      double squares = 0;
      for (int in = 0; in < geometry.in_channels; ++in) {
        const auto kernel =
            weights.subspan(geometry.weight_index(group, out, in, {}), geometry.kernel().volume());
        squares = std::inner_product(kernel.begin(), kernel.end(), kernel.begin(), squares);
      }
      norms.push_back(std::sqrt(squares));
    }
  }
  return norms;
}

}  // namespace voxfuse::detail
