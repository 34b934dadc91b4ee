// Numbers stored in two bytes. They have no arithmetic: convert them to float and back.
#pragma once

#include <cstdint>
#include <voxfuse/detail/host_device.hpp>

namespace voxfuse {
namespace detail {

/// `std::bit_cast`, for device code too.
template <class To, class From>
VOXFUSE_FORCE_INLINE To same_bits(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  __builtin_memcpy(static_cast<void*>(&to), &from, sizeof(To));
  return to;
}

inline constexpr std::uint32_t float_sign = 0x8000'0000U;
inline constexpr std::uint32_t float_infinity = 0x7f80'0000U;

/// Shifts right, rounding to nearest and ties to even.
VOXFUSE_FORCE_INLINE constexpr std::uint32_t drop_bits(std::uint32_t word, unsigned count) {
  return (word + ((1U << (count - 1)) - 1) + (word >> count & 1U)) >> count;
}

}  // namespace detail

/// IEEE binary16: 11 significant bits, and values up to 65504.
struct Float16 {
  std::uint16_t bits;

  Float16() = default;

  /// Rounds to nearest, ties to even.
  VOXFUSE_HOST_DEVICE explicit Float16(float value) : bits(rounded(value)) {}

  VOXFUSE_HOST_DEVICE explicit operator float() const {
    const std::uint32_t magnitude = bits & 0x7fffU;
    std::uint32_t word = (magnitude << 13U) + rebias;
    if (magnitude >= infinity) word |= detail::float_infinity;
    if (magnitude < 0x400U) {
      word = detail::same_bits<std::uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
    }
    return detail::same_bits<float>(word | (bits & 0x8000U) << 16U);
  }

 private:
  static constexpr std::uint32_t infinity = 0x7c00U;
  static constexpr std::uint32_t rebias = (127U - 15U) << 23U;

  VOXFUSE_HOST_DEVICE static std::uint16_t rounded(float value) {
    const auto word = detail::same_bits<std::uint32_t>(value);
    const std::uint32_t magnitude = word & ~detail::float_sign;
    const std::uint32_t exponent = magnitude >> 23U;
    std::uint32_t result = 0;
    if (exponent >= 127 + 16) {
      result = magnitude > detail::float_infinity ? infinity | 0x200U : infinity;
    } else if (exponent >= 127 - 14) {
      result = detail::drop_bits(magnitude - rebias, 13);
    } else if (exponent >= 127 - 25) {  // subnormal
      result = detail::drop_bits((magnitude & 0x7f'ffffU) | 0x80'0000U, 126 - exponent);
    }
    return static_cast<std::uint16_t>(result | (word & detail::float_sign) >> 16U);
  }
};

/// The upper half of a float: 8 significant bits, and float's range.
struct BFloat16 {
  std::uint16_t bits;

  BFloat16() = default;

  /// Rounds to nearest, ties to even.
  VOXFUSE_HOST_DEVICE explicit BFloat16(float value) : bits(rounded(value)) {}

  VOXFUSE_HOST_DEVICE explicit operator float() const {
    return detail::same_bits<float>(std::uint32_t{bits} << 16U);
  }

 private:
  VOXFUSE_HOST_DEVICE static std::uint16_t rounded(float value) {
    const auto word = detail::same_bits<std::uint32_t>(value);
    const bool is_nan = (word & ~detail::float_sign) > detail::float_infinity;
    return static_cast<std::uint16_t>(is_nan ? word >> 16U | 0x40U : detail::drop_bits(word, 16));
  }
};

}  // namespace voxfuse
