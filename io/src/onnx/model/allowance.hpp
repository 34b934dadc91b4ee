// Keeps what a model makes in proportion to what it is given, so that a damaged file cannot take
// all memory.
#pragma once

#include <cstdint>
#include <voxfuse/shape.hpp>

namespace voxfuse::io::detail::onnx {

class Allowance {
 public:
  /// `elements` are those of the model's weights and inputs.
  explicit Allowance(std::int64_t elements);

  /// Of a tensor that the network computes.
  void note(std::int64_t elements);
  /// For a new constant. Masks, grids and indices for the network's tensors are free.
  void spend(std::int64_t elements);
  /// Refuses an axis that has grown beyond reason, before a network makes tables of its length.
  void check_growth(const Shape& before, const Shape& after) const;

 private:
  std::int64_t largest_;
  std::int64_t longest_axis_;
  std::int64_t spent_ = 0;
};

}  // namespace voxfuse::io::detail::onnx
