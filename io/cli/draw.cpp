#include "draw.hpp"

#include <algorithm>
#include <cmath>

#include "elements.hpp"

namespace voxfuse::cli {
namespace {

/// The finaliser of SplitMix64: neighbouring counters give unrelated bits.
KOKKOS_INLINE_FUNCTION std::uint64_t scramble(std::uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

KOKKOS_INLINE_FUNCTION std::uint64_t bits_at(std::uint64_t seed, std::int64_t position) {
  return scramble(seed + static_cast<std::uint64_t>(position) * 0x9e3779b97f4a7c15);
}

/// Exact in float32, so never 1.
KOKKOS_INLINE_FUNCTION double uniform(std::uint64_t bits) {
  return static_cast<double>(bits >> 40) * 0x1p-24;
}

/// By Box and Muller's method.
KOKKOS_INLINE_FUNCTION double normal(std::uint64_t bits) {
  const double above_zero = static_cast<double>((bits & 0xffffffff) + 1) * 0x1p-32;
  return std::sqrt(-2 * std::log(above_zero)) * std::cos(6.283185307179586 * uniform(bits));
}

struct Draw {
  float* values;
  std::uint64_t seed;
  Distribution distribution;
  Kokkos::Array<std::int64_t, 3> extents{1, 1, 1};  ///< of the last axes, the fastest first

  KOKKOS_FUNCTION void operator()(std::int64_t i) const {
    const std::uint64_t bits = bits_at(seed, i);
    const double x = distribution.normal ? normal(bits) : field_at(i, uniform(bits));
    values[i] = static_cast<float>(distribution.offset + distribution.scale * x);
  }

  [[nodiscard]] KOKKOS_FUNCTION double field_at(std::int64_t position, double noise) const {
    if (distribution.field == Field::noise) return noise;
    const std::uint64_t of_voxel =
        bits_at(~seed, position % (extents[0] * extents[1] * extents[2]));
    double radius = 0;  // squared
    for (int axis = 0; axis < 3; ++axis) {
      const auto last = static_cast<double>(extents[axis] - 1);
      const double x = last > 0 ? 2 * static_cast<double>(position % extents[axis]) / last - 1 : 0;
      radius += x * x;
      position /= extents[axis];
    }
    const bool is_inside = radius < 0.5;
    switch (distribution.field) {
      case Field::masked:
        return is_inside ? 500 + 200 * noise : 0;
      case Field::ct:
        return is_inside ? 100 * noise : -1024;
      case Field::pulse:
        return (1 + noise / 10) * std::exp(-60 * radius);
      case Field::front:
        return (1 + noise / 10) / (1 + std::exp(200 * (radius - 0.3)));
      case Field::sparse:
        return uniform(of_voxel) < 0.02 ? noise : 0;
      case Field::lognormal:
        return noise * std::exp(4 * normal(of_voxel));
      default:
        return is_inside ? NAN : noise;
    }
  }
};

}  // namespace

DeviceArray draw(const std::string& name, const Shape& shape, const Distribution& distribution) {
  std::uint64_t seed = 0;
  for (const char letter : name) seed = scramble(seed + static_cast<unsigned char>(letter));
  DeviceArray array(name, ElementType::float32, shape);
  Draw kernel{static_cast<float*>(array.data()), seed, distribution};
  for (std::size_t i = 0; i < std::min<std::size_t>(shape.size(), 3); ++i) {
    kernel.extents[i] = shape[shape.size() - 1 - i];
  }
  Kokkos::parallel_for("voxfuse::cli::draw", elements_of(array), kernel);
  Kokkos::fence();
  return array;
}

}  // namespace voxfuse::cli
