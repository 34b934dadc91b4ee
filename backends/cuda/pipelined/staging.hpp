// Loads a tile, applies the prologue, and writes one band of it into scratch as scaled halves.
#pragma once

#include <cstdint>

#include "cuda/pipelined/sources.hpp"
#include "cuda/split/tile.hpp"

namespace voxfuse::detail::cuda::pipelined {

/// The magnitudes from `floor` to before `ceiling`, as bits.
struct BandRange {
  std::uint32_t floor = 0;
  std::uint32_t ceiling = 0;  ///< 0 takes every value, with no test
};

/// One thread's part of a stage.
struct StagingShare {
  int channels;  ///< of its four that exist
  const Affine<float>* prologue;
  const int* offsets;  ///< of its positions; negative in zero padding
  int rounds;
  std::uint32_t target;
  std::uint64_t& empty;  ///< the slot's barrier, which only the stores wait for
  int parity;
};

/// `AsItIs` takes halves with no scale. The prologue's result is then rounded as a pass would store
/// it.
template <bool Splits, class Source, bool AsItIs = false>
class Stager {
 public:
  __device__ __forceinline__ Stager(const Arguments& arguments, const Source& source,
                                    const StagingShare& share, float factor, BandRange range)
      : arguments_(arguments), source_(source), share_(share), factor_(factor), range_(range) {}

  /// Returns the magnitudes that it has seen; for a band, the largest of those below it.
  __device__ __forceinline__ Magnitudes run() {
    if constexpr (Source::is_far) {
      run_in_turns();
    } else {
      run_in_order();
    }
    if constexpr (AsItIs) seen_.include(M::max(__low2float(largest_), __high2float(largest_)));
    if constexpr (AsItIs) seen_.below_smallest = 2 * __float_as_uint(1);
    return seen_;
  }

 private:
  static constexpr int words = Source::words;
  static constexpr int batch_rounds = Source::batch_rounds;
  using Values = float[batch_rounds][4];

  struct Batch {
    std::uint32_t raw[batch_rounds][words];
    std::uint32_t padding;  ///< a bit for each round, the last lowest

    [[nodiscard]] __device__ __forceinline__ bool pads(int round) const {
      return (padding & 1U << (batch_rounds - 1 - round)) != 0;
    }
  };

  /// One batch is on its way while the other is converted.
  __device__ __forceinline__ void run_in_turns() {
    const int rounds = arguments_.layout.rounds;
    Batch even;
    Batch odd;
    load(even, 0);
    load_prologue();
    load(odd, batch_rounds);
    wait_for_phase(share_.empty, share_.parity);
#pragma unroll 1
    for (int round = 0; round < rounds; round += 2 * batch_rounds) {
      convert(even, round);
      if (round + 2 * batch_rounds < rounds) load(even, round + 2 * batch_rounds);
      if (round + batch_rounds < rounds) convert(odd, round + batch_rounds);
      if (round + 3 * batch_rounds < rounds) load(odd, round + 3 * batch_rounds);
    }
  }

  __device__ __forceinline__ void run_in_order() {
    load_prologue();
    source_.await();
    Batch batch;
    load(batch, 0);
    wait_for_phase(share_.empty, share_.parity);
#pragma unroll 1
    for (int round = 0;; load(batch, round)) {
      convert(batch, round);
      round += batch_rounds;
      if (round >= arguments_.layout.rounds) break;
    }
  }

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
    int offsets[batch_rounds];
#pragma unroll
    for (int round = 0; round < batch_rounds; ++round)
      offsets[round] = share_.offsets[first + round];
    batch.padding = 0;
#pragma unroll
    for (int round = 0; round < batch_rounds; ++round) {
      batch.padding = __funnelshift_l(offsets[round], batch.padding, 1);
      source_.load(offsets[round], batch.raw[round]);
    }
  }

  template <class Element>
  __device__ __forceinline__ static void widen_all(const Batch& batch, Values& values) {
#pragma unroll
    for (int i = 0; i < 4 * batch_rounds; ++i) {
      const std::uint32_t word = batch.raw[i / 4][i % 4 * words / 4];
      if constexpr (Source::bytes == 4) {
        values[i / 4][i % 4] = __uint_as_float(word);
      } else {
        const auto bits =
            static_cast<std::uint16_t>(Source::in_packets && i % 2 != 0 ? word >> 16U : word);
        values[i / 4][i % 4] = M::widen(same_bits<Element>(bits));
      }
    }
  }

  __device__ __forceinline__ void convert(const Batch& batch, int first) {
    if constexpr (AsItIs) return copy(batch, first);
    Values values;
    if (Source::bytes == 4 || arguments_.input.tensor.storage == Storage::float16) {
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
        halves[round] = Source::in_packets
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
      if (batch.pads(i / 4) || i % 4 >= share_.channels) x = 0;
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
  const Source& source_;
  const StagingShare& share_;
  float factor_;
  BandRange range_;
  Affine<float> by_[4];
  Magnitudes seen_;
  __half2 largest_ = halves_of(0);
};

}  // namespace voxfuse::detail::cuda::pipelined
