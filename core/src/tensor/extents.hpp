// The five axes, and arithmetic on their extents.
#pragma once

#include <array>
#include <cstdint>
#include <voxfuse/detail/host_device.hpp>

namespace voxfuse::detail {

inline constexpr int axis_count = 5;
inline constexpr int n_axis = 0;
inline constexpr int c_axis = 1;
inline constexpr int d_axis = 2;
inline constexpr int h_axis = 3;
inline constexpr int w_axis = 4;
inline constexpr std::array axis_names{'n', 'c', 'd', 'h', 'w'};

template <class T>
using PerAxis = std::array<T, axis_count>;

/// Extents stay below this, so that the sum of two coordinates fits an int. Offsets are 64-bit.
inline constexpr std::int64_t max_extent = std::int64_t{1} << 30;

template <class T>
VOXFUSE_FORCE_INLINE constexpr T lesser(T a, T b) {
  return b < a ? b : a;
}

template <class T>
VOXFUSE_FORCE_INLINE constexpr T greater(T a, T b) {
  return a < b ? b : a;
}

template <class T, class U>
VOXFUSE_FORCE_INLINE constexpr T divide_up(T value, U unit) {
  return (value + (static_cast<T>(unit) - 1)) / static_cast<T>(unit);
}

template <class T, class U>
VOXFUSE_FORCE_INLINE constexpr T round_up(T value, U unit) {
  return divide_up(value, unit) * static_cast<T>(unit);
}

struct Index3 {
  int d = 0;
  int h = 0;
  int w = 0;

  [[nodiscard]] VOXFUSE_FORCE_INLINE std::int64_t volume() const { return std::int64_t{d} * h * w; }
  bool operator==(const Index3&) const = default;
};

inline Index3 voxels_of(const PerAxis<int>& extents) {
  return {extents[d_axis], extents[h_axis], extents[w_axis]};
}

/// Along each axis, the phases of such a step that have a voxel in the volume.
inline Index3 phases_in(Index3 extents, Index3 step) {
  return {lesser(step.d, extents.d), lesser(step.h, extents.h), lesser(step.w, extents.w)};
}

}  // namespace voxfuse::detail
