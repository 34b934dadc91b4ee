#pragma once

#include <string_view>

namespace voxfuse {

/// The accuracy that float and two-byte Views are computed to. Double Views are always computed in
/// float64. A mode is a permission: an engine may be more accurate.
enum class Math {
  fp32,  ///< as accurate as float32 arithmetic, by any means
  tf32,  ///< operands rounded to 11 bits, with float32's range and sums
  fp16,  ///< operands rounded to 11 bits, with float32 sums
  bf16,  ///< operands rounded to 8 bits, with float32 sums
};

[[nodiscard]] constexpr std::string_view to_string(Math math) noexcept {
  constexpr std::string_view names[] = {"fp32", "tf32", "fp16", "bf16"};
  return names[static_cast<int>(math)];
}

/// The accuracy contract's bound on the relative RMS error.
[[nodiscard]] constexpr double error_bound(Math math) noexcept {
  if (math == Math::fp32) return 2e-6;
  return math == Math::bf16 ? 2e-2 : 2e-3;
}

/// Its bound on the error of each output of a convolution, relative to the sum of the magnitudes of
/// that output's products and bias.
[[nodiscard]] constexpr double local_error_bound(Math math) noexcept {
  return math == Math::fp32 ? 4e-6 : error_bound(math);
}

}  // namespace voxfuse
