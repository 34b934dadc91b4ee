// Loads a tile, applies the prologue, and writes one band of it into scratch as scaled halves.
#pragma once

#include <cstdint>

#include "cuda/pipelined/arguments.hpp"
#include "cuda/ptx/gathers.hpp"
#include "cuda/split/tile.hpp"

namespace voxfuse::detail::cuda::pipelined {

/// The magnitudes from `floor` to before `ceiling`, as bits.
struct BandRange {
  std::uint32_t floor = 0;
  std::uint32_t ceiling = 0;  ///< 0 takes every value, with no test
};

/// One thread's part of a stage.
struct StagingShare {
  const char* first;  ///< its first channel, at offset 0
  int channels;       ///< of its four that exist
  const Affine<float>* prologue;
  const int* offsets;  ///< of its positions; negative in zero padding
  int rounds;
  std::uint32_t target;
  std::int64_t ahead;  ///< from a value to the next step's, in bytes
};

/// `AsItIs` takes halves with no scale. The prologue's result is then rounded as a pass would store
/// it.
template <bool Splits, int Bytes, bool InPackets, bool AsItIs = false>
class Stager {
 public:
  __device__ __forceinline__ Stager(const Arguments& arguments, const StagingShare& share,
                                    float factor, BandRange range)
      : arguments_(arguments), share_(share), factor_(factor), range_(range) {}

  /// Returns the magnitudes that it has seen; for a band, the largest of those below it.
  __device__ __forceinline__ Magnitudes run() {
    const int rounds = arguments_.layout.rounds;
    // One batch is on its way while the other is converted.
    Batch even;
    Batch odd;
    load(even, 0);
    load_prologue();
    load(odd, batch_rounds);
#pragma unroll 1
    for (int round = 0; round < rounds; round += 2 * batch_rounds) {
      convert(even, round);
      if (round + 2 * batch_rounds < rounds) load(even, round + 2 * batch_rounds);
      if (round + batch_rounds < rounds) convert(odd, round + batch_rounds);
      if (round + 3 * batch_rounds < rounds) load(odd, round + 3 * batch_rounds);
    }
    if constexpr (AsItIs) seen_.include(M::max(__low2float(largest_), __high2float(largest_)));
    if constexpr (AsItIs) seen_.below_smallest = 2 * __float_as_uint(1);
    return seen_;
  }

 private:
  static constexpr int words = InPackets ? Bytes : 4;
  static constexpr int batch_rounds = words == 2 ? most_batch_rounds : 3;
  using Values = float[batch_rounds][4];

  struct Batch {
    std::uint32_t raw[batch_rounds][words];
    std::uint32_t padding;  ///< a bit for each round, the last lowest

    [[nodiscard]] __device__ __forceinline__ bool pads(int round) const {
      return (padding & 1U << (batch_rounds - 1 - round)) != 0;
    }
  };

  __device__ __forceinline__ void load_prologue() {
#pragma unroll
    for (int channel = 0; channel < 4; ++channel) {
      std::uint32_t entry[4] = {};
      load_if(arguments_.input.prologue.table && channel < share_.channels,
              reinterpret_cast<const uint4*>(share_.prologue + channel), entry);
      by_[channel] = {__uint_as_float(entry[0]), __uint_as_float(entry[1]),
                      __uint_as_float(entry[2]), __uint_as_float(entry[3])};
    }
  }

  __device__ __forceinline__ void load(Batch& batch, int first) const {
    batch = {};
    // Channels that do not exist are padding everywhere.
    const auto if_absent = [&](int channel) { return (share_.channels - 1 - channel) >> 31; };
#pragma unroll
    for (int round = 0; round < batch_rounds; ++round) {
      const int offset = share_.offsets[first + round];
      const char* const source = moved(share_.first, offset, Bytes);
      batch.padding = __funnelshift_l(offset, batch.padding, 1);
      if constexpr (InPackets) {
        load_and_prefetch(offset | if_absent(0), source, share_.ahead, batch.raw[round]);
      } else {
        const auto stride = static_cast<int>(arguments_.input.tensor.c);
#pragma unroll
        for (int channel = 0; channel < 4; ++channel) {
          const char* const own = channel == 0 ? source : moved(source, stride, channel * Bytes);
          load_element<Bytes>(offset | if_absent(channel), own, batch.raw[round][channel]);
        }
      }
    }
  }

  template <class Element>
  __device__ __forceinline__ static void widen_all(const Batch& batch, Values& values) {
#pragma unroll
    for (int i = 0; i < 4 * batch_rounds; ++i) {
      const std::uint32_t word = batch.raw[i / 4][i % 4 * words / 4];
      if constexpr (Bytes == 4) {
        values[i / 4][i % 4] = __uint_as_float(word);
      } else {
        const auto bits = static_cast<std::uint16_t>(InPackets && i % 2 != 0 ? word >> 16U : word);
        values[i / 4][i % 4] = M::widen(same_bits<Element>(bits));
      }
    }
  }

  __device__ __forceinline__ void convert(const Batch& batch, int first) {
    if constexpr (AsItIs) return copy(batch, first);
    Values values;
    if (Bytes == 4 || arguments_.input.tensor.storage == Storage::float16) {
      widen_all<Float16>(batch, values);
    } else {
      widen_all<BFloat16>(batch, values);
    }
    if (arguments_.input.prologue.table) apply_prologue(values);
    if (__builtin_expect(range_.ceiling != 0, 0)) {
      keep_band(batch, values);
    } else {
#pragma unroll
      for (const auto& four : values) seen_.include(four[0], four[1], four[2], four[3]);
    }
    store(batch, values, first);
  }

  __device__ __forceinline__ void copy(const Batch& batch, int first) {
    uint2 halves[batch_rounds];
    if (arguments_.input.prologue.table) {
      Values values;
      widen_all<Float16>(batch, values);
      apply_prologue(values);
#pragma unroll
      for (int round = 0; round < batch_rounds; ++round) {
        halves[round] = {narrow_pair<M, Float16>(values[round][0], values[round][1]),
                         narrow_pair<M, Float16>(values[round][2], values[round][3])};
        if (batch.pads(round)) halves[round] = {};
      }
    } else {
#pragma unroll
      for (int round = 0; round < batch_rounds; ++round) {
        const std::uint32_t* const raw = batch.raw[round];
        halves[round] = InPackets
                            ? uint2{raw[0], raw[1]}
                            : uint2{raw[0] | raw[1] << 16U, raw[words - 2] | raw[words - 1] << 16U};
      }
    }
#pragma unroll
    for (int round = 0; round < batch_rounds; ++round) {
      largest_ = __hmax2_nan(largest_, __habs2(halves_of(halves[round].x)));
      largest_ = __hmax2_nan(largest_, __habs2(halves_of(halves[round].y)));
      put(first + round, 0, halves[round]);
    }
  }

  /// To padding too. That may widen the magnitudes, and it becomes zero again as it is scaled.
  __device__ __forceinline__ void apply_prologue(Values& values) const {
#pragma unroll
    for (int i = 0; i < 4 * batch_rounds; ++i) {
      float& x = values[i / 4][i % 4];
      const Affine<float>& by = by_[i % 4];
      x = (x + by.shift) * by.scale + by.offset;
      if (x < 0) x *= by.slope;
    }
  }

  __device__ __forceinline__ void keep_band(const Batch& batch, Values& values) {
    std::uint32_t below = __float_as_uint(seen_.largest);
#pragma unroll
    for (int i = 0; i < 4 * batch_rounds; ++i) {
      float& x = values[i / 4][i % 4];
      if (batch.pads(i / 4)) x = 0;
      const std::uint32_t size = __float_as_uint(x) & 0x7fffffffU;
      below = max(below, size < range_.floor ? size : 0);
      if (size - range_.floor >= range_.ceiling - range_.floor) x = 0;
    }
    seen_.largest = __uint_as_float(below);
  }

  __device__ __forceinline__ void store(const Batch& batch, const Values& values, int first) const {
#pragma unroll
    for (int round = 0; round < batch_rounds; ++round) {
      const float factor = batch.pads(round) ? 0 : factor_;
      const SplitPair low = split(values[round][0], values[round][1], factor);
      const SplitPair high = split(values[round][2], values[round][3], factor);
      put(first + round, 0, {low.hi, high.hi});
      if constexpr (Splits)
        put(first + round, arguments_.layout.scratch.part_bytes, {low.lo, high.lo});
    }
  }

  __device__ __forceinline__ void put(int round, int part_bytes, uint2 halves) const {
    store_in_scratch(round, share_.rounds,
                     share_.target + (round * arguments_.layout.round_bytes + part_bytes), halves);
  }

  const Arguments& arguments_;
  const StagingShare& share_;
  float factor_;
  BandRange range_;
  Affine<float> by_[4];
  Magnitudes seen_;
  __half2 largest_ = halves_of(0);
};

}  // namespace voxfuse::detail::cuda::pipelined
