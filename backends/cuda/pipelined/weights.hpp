// Turns weights into chains of halves, a line of eight input channels at a time.
//
// A chain comes once for each *band* of 2^29 below its channels' largest weights that holds a
// weight. Nearly all have only the first.
#pragma once

#include <climits>
#include <cstdint>
#include <voxfuse/float16.hpp>

#include "cuda/pipelined/scratch.hpp"
#include "cuda/split/weights.hpp"

namespace voxfuse::detail::cuda::pipelined {

inline constexpr int band_exponents = exponent_span + 1;
/// Beside the bands, a copy of a chain may hold only NaN and infinity, or only signs.
inline constexpr int not_finite_band = 31;
inline constexpr int signs_band = -1;

/// An output channel of a block.
struct alignas(16) WeightRow {
  static constexpr int all_zero = INT_MIN;

  std::int64_t first = -1;  ///< negative if it does not exist
  int largest = all_zero;   ///< the exponent of its largest finite weight
  int exponent = 0;         ///< that becomes `top_exponent`
};

struct HalfSource {
  int channel;  ///< from the stage's first
  int halvings;
  std::int16_t taps[most_strands];  ///< negative in a strand that is not live
};

struct ChainSource {
  int first_row;
  int first_channel;
  int first_half;
  int steps;
  int columns;
  int parts;
};

struct ChainCopy {
  ChainHeader header;
  ChainSource source;
  std::int64_t start;  ///< in bytes
};

/// A thread holds columns 2q and 2q + 1 of each eight. They are channels 4q to 4q + 3 of a unit.
KOKKOS_FORCEINLINE_FUNCTION constexpr int channel_in_column(int column) {
  return column % 8 / 2 * 4 + column % unit_channels / 8 * 2 + column % 2;
}

KOKKOS_FORCEINLINE_FUNCTION double double_power(int exponent) {
  return same_bits<double>(static_cast<std::uint64_t>(exponent + 1023) << 52U);
}

KOKKOS_FORCEINLINE_FUNCTION int exponent_of(double value) {
  return static_cast<int>(same_bits<std::uint64_t>(value) >> 52U & 0x7ffU) - 1023;
}

/// Zero lies in the first.
KOKKOS_FORCEINLINE_FUNCTION int band_of(double scaled) {
  const int exponent = exponent_of(scaled);
  if (exponent == 1024) return not_finite_band;
  return scaled == 0 ? 0 : (top_exponent - exponent) / band_exponents;
}

/// What a copy of a chain holds for a weight.
KOKKOS_FORCEINLINE_FUNCTION float value_in(int band, double scaled) {
  if (band == signs_band) return static_cast<float>(scaled > 0 ? 1 : (scaled < 0 ? -1 : scaled));
  if (band_of(scaled) != band) return 0;
  return static_cast<float>(scaled * double_power(band * band_exponents));
}

struct alignas(16) LineOfHalves {
  Float16 halves[line_channels];
};

struct WeightReader {
  const float* weights;
  WeightRow* rows;
  const HalfSource* halves;
  std::int64_t channel_stride;
  int in_channels;
  int block_units;

  /// Calls `body(i, scaled)` for a line's weights. `half` counts through the steps.
  template <class Body>
  KOKKOS_FORCEINLINE_FUNCTION void read_line(const ChainSource& chain, int half, int column,
                                             const Body& body) const {
    const int unit = column / unit_channels;
    const WeightRow& row =
        rows[chain.first_row + unit % block_units * unit_channels + channel_in_column(column)];
    const HalfSource& source = halves[chain.first_half + half];
    const int tap = source.taps[unit * unit_strands + column % 8 / 2];
    const double scale = double_power(top_exponent - row.exponent - source.halvings);
    for (int i = 0; i < line_channels; ++i) {
      const int channel = chain.first_channel + source.channel + i;
      const bool exists = row.first >= 0 && tap >= 0 && channel < in_channels;
      body(i, exists ? weights[row.first + channel * channel_stride + tap] * scale : 0);
    }
  }

  /// Writes nothing if `packed` is null. Returns a bit for each band but the first that it has.
  KOKKOS_FORCEINLINE_FUNCTION std::uint32_t write_line(const ChainCopy& copy, int half, int column,
                                                       std::byte* packed) const {
    LineOfHalves hi;
    LineOfHalves lo;
    std::uint32_t bands = 0;
    read_line(copy.source, half, column, [&](int i, double scaled) {
      const float value = value_in(copy.header.band, scaled);
      hi.halves[i] = Float16(value);
      lo.halves[i] = Float16((value - static_cast<float>(hi.halves[i])) * (1 << lo_shift));
      bands |= 1U << band_of(scaled);
    });
    if (!packed) return bands & ~1U;
    auto* const header = reinterpret_cast<ChainHeader*>(packed + copy.start);
    if (half == 0 && column == 0) *header = copy.header;
    const std::int64_t columns = copy.source.columns;
    auto* const line = reinterpret_cast<LineOfHalves*>(header + 1) +
                       ((half / 2 * 2 * copy.source.parts + half % 2) * columns + column);
    line[0] = hi;
    if (copy.source.parts > 1) line[2 * columns] = lo;
    return bands & ~1U;
  }
};

}  // namespace voxfuse::detail::cuda::pipelined
