// What the nodes of a network that are no layer and no step mean, element by element.
#pragma once

#include <string>
#include <vector>

#include "core/reference/array.hpp"

namespace voxfuse::test {

/// Each op uses a few of the fields. The names are ONNX's, but for the padding modes.
struct Move {
  std::string op{};  ///< resize, pad, concat, slice, gather, reshape, transpose or argmax
  int axis = 0;
  Extents shape{};  ///< of a reshape, or the sizes of a resize
  std::vector<double> scales{};
  std::string mode{};
  std::string coordinates = "half_pixel";
  std::string rounding = "round_prefer_floor";
  Extents before{};
  Extents after{};
  double value = 0;
  std::int64_t start = 0;
  std::int64_t count = 1;
  std::int64_t step = 1;
  Extents positions{};
  std::vector<int> order{};
  bool keepdim = false;
  bool last = false;
};

[[nodiscard]] Array apply_move(const Move& move, const std::vector<Array>& sources);

/// x · weightᵀ + bias over the last axis.
[[nodiscard]] Array linear(const Array& x, const Array& weight, const Array& bias);

}  // namespace voxfuse::test
