// What a pass does with each slice, as plain data that travels in the kernel's arguments.
#pragma once

#include <cstdint>
#include <type_traits>

#include "kernel/indexing.hpp"

namespace voxfuse::detail {

/// A number in both precisions, so that no kernel converts it.
class Number {
 public:
  Number() = default;
  explicit Number(double value) : wide_(value), narrow_(static_cast<float>(value)) {}

  template <class T>
  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION T as() const {
    return std::is_same_v<T, float> ? static_cast<T>(narrow_) : static_cast<T>(wide_);
  }

 private:
  double wide_ = 0;
  float narrow_ = 0;
};

enum class Op { add, subtract, multiply, divide, clamp, leaky_relu, function };

struct Instruction {
  Op op = Op::add;
  int function = 0;  ///< position in `Functions`
  Number first{};    ///< the operand if there is no tensor, the lower bound, or the slope
  Number second{};   ///< the upper bound
  TensorRef operand{};
};

enum class Reducer { sum, max, min, moments };
enum class Across { nothing, channels, voxels };

/// Keeps a kernel's arguments near 1 KB. A longer run of steps becomes a further pass.
inline constexpr int max_instructions = 12;

struct Program {
  Instruction instructions[max_instructions]{};
  int register_steps = 0;  ///< the leading instructions that engines run on their accumulators
  int steps = 0;
  TensorRef store{};  ///< where the values go, if anywhere
  Across across = Across::nothing;
  Reducer reducer = Reducer::sum;
  Number scale{};  ///< of a sum across channels
  /// Across channels: one value per channel block. Across voxels: one partial per voxel block.
  TensorRef reduced{};
};

}  // namespace voxfuse::detail
