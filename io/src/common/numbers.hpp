// Questions about single numbers.
#pragma once

#include <array>
#include <cmath>
#include <cstddef>
#include <limits>

namespace voxfuse::io::detail {

/// Past 2^53 a double no longer tells whole numbers apart.
[[nodiscard]] inline bool is_whole(double number) {
  return number == std::floor(number) && std::abs(number) < 0x1p53;
}

/// The element types of output files.
enum class StoredType {
  float16,
  float32,
  float64,
  boolean,
  int8,
  uint8,
  int16,
  uint16,
  int32,
  uint32,
  int64,
  uint64
};

[[nodiscard]] constexpr std::size_t size_of(StoredType type) {
  constexpr std::array<std::size_t, 12> sizes{2, 4, 8, 1, 1, 1, 2, 2, 4, 4, 8, 8};
  return sizes.at(static_cast<std::size_t>(type));
}

[[nodiscard]] constexpr bool is_float(StoredType type) { return type <= StoredType::float64; }

/// A floating-point type that values are about to be rounded to.
struct FloatRange {
  const char* type;
  double largest;  ///< the largest double that does not round to infinity
};

inline constexpr FloatRange float64_range{"float64", std::numeric_limits<double>::max()};
inline constexpr FloatRange float32_range{"float32", 0x1.fffffefffffffp127};
inline constexpr FloatRange float16_range{"float16", 0x1.ffdffffffffffp15};
inline constexpr FloatRange bfloat16_range{"bfloat16", 0x1.fefffffffffffp127};

}  // namespace voxfuse::io::detail
