#include "draw.hpp"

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

struct Draw {
  float* values;
  std::uint64_t seed;
  Distribution distribution;

  KOKKOS_FUNCTION void operator()(std::int64_t i) const {
    const std::uint64_t bits = scramble(seed + static_cast<std::uint64_t>(i) * 0x9e3779b97f4a7c15);
    double x = static_cast<double>(bits >> 40) * 0x1p-24;  // exact in float32, so never 1
    if (distribution.normal) {                             // Box-Muller
      const double above_zero = static_cast<double>((bits & 0xffffffff) + 1) * 0x1p-32;
      x = std::sqrt(-2 * std::log(above_zero)) * std::cos(6.283185307179586 * x);
    }
    values[i] = static_cast<float>(distribution.offset + distribution.scale * x);
  }
};

}  // namespace

DeviceArray draw(const std::string& name, const Shape& shape, const Distribution& distribution) {
  std::uint64_t seed = 0;
  for (const char letter : name) seed = scramble(seed + static_cast<unsigned char>(letter));
  DeviceArray array(name, Precision::float32, shape);
  Kokkos::parallel_for("voxfuse::cli::draw", elements_of(array),
                       Draw{static_cast<float*>(array.data()), seed, distribution});
  Kokkos::fence();
  return array;
}

}  // namespace voxfuse::cli
