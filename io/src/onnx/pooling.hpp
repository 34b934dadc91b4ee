// Pools that no step has: those with dilation, wide pads or indices. They take one axis and one tap
// at a time.
#pragma once

#include <utility>
#include <vector>

#include "onnx/builder.hpp"

namespace voxfuse::io::detail::onnx {

struct PoolAxis {
  std::int64_t input;
  std::int64_t kernel;
  std::int64_t stride;
  std::int64_t dilation;
  std::int64_t before;
  std::int64_t after;
  bool rounds_up;
};

[[nodiscard]] Value mean_of_taps(Builder& builder, Value x, const std::vector<PoolAxis>& axes,
                                 bool counts_padding);

/// The values, and their positions in the whole of `x`.
[[nodiscard]] std::pair<Value, Value> largest_of_taps(Builder& builder, Value x,
                                                      const std::vector<PoolAxis>& axes,
                                                      bool column_major);

}  // namespace voxfuse::io::detail::onnx
