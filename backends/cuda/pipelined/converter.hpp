// A warpgroup that stages every other stage of a team, into a ring of its own.
//
// It scales a tile as suited the last one, and checks afterwards that all values kept their bits.
// If not, it stages the tile again as *bands*: NaN and infinity, and then each range of 2^29 that
// holds a value, with the other values zeroed.
#pragma once

#include <cstdint>

#include "cuda/pipelined/staging.hpp"
#include "cuda/ptx/wgmma.hpp"

namespace voxfuse::detail::cuda::pipelined {

template <bool Splits>
class Converter {
 public:
  __device__ __forceinline__ Converter(const Arguments& arguments, const Scratch& scratch,
                                       int number)
      : arguments_(arguments),
        layout_(arguments.layout),
        scratch_(scratch),
        number_(number),
        cursor_(Cursor::first_tile(arguments.layout.scratch, number)) {}

  __device__ __forceinline__ void run() {
    const Job& job = scratch_.job();
    int skipped = number_;  // stages before its next one
#pragma unroll 1
    for (int index = uniform(job.first_item); index < layout_.items; index += uniform(job.teams)) {
      const Item item = layout_.tile.item(index);
      locate_positions(item);
      const int end = item.first_step + uniform(scratch_.steps_of(item));
#pragma unroll 1
      for (int step = item.first_step + 1 - layout_.banks; step < end; ++step) {
        const int stages = uniform(job.stages);
#pragma unroll 1
        for (; skipped < stages; skipped += converters) run_stage(item.sample, step, skipped);
        skipped -= stages;
      }
    }
  }

 private:
  static constexpr int greatest_scale = 127;

  /// There is no register to keep it in.
  __device__ __forceinline__ static int thread() { return own_rank() % group_threads; }

  [[nodiscard]] __device__ __forceinline__ int* offsets() const {
    return scratch_.at<int>(layout_.scratch.offsets) + number_ * layout_.scratch.offsets_length;
  }

  [[nodiscard]] __device__ __forceinline__ bool takes_halves() const {
    return !Splits && arguments_.input.tensor.storage == Storage::float16;
  }

  __device__ __forceinline__ void meet() const {
    meet_at<group_threads>(converter_barrier + number_);
  }

  __device__ __forceinline__ void locate_positions(const Item& item) const {
    const Tile& tile = layout_.tile;
    const Loader& input = arguments_.input;
#pragma unroll 1
    for (int index = thread(); index < layout_.scratch.offsets_length; index += group_threads) {
      const Division place = layout_.offset_rounds(index);
      const int turn = place.remainder * layout_.round_positions + place.quotient;
      const Index3 source = tile.source(item, tile.position(turn));
      offsets()[index] =
          static_cast<int>(turn >= tile.positions ? in_zero_padding
                           : tile.planes > 1      ? input.offset(source)
                                                  : input.offset_in_plane(source.h, source.w));
    }
    meet();
  }

  __device__ __forceinline__ void run_stage(int sample, int step, int stage) {
    const Job& job = scratch_.job();
    const Loader& input = arguments_.input;
    // There are few planes, so this beats a division.
    int channel = stage * layout_.stage_channels();
    int plane = step * layout_.tile.input_step.d + job.first_plane;
    const int plane_channels =
        (job.channels + layout_.stage_channels() - 1) & -layout_.stage_channels();
#pragma unroll 1
    for (; channel >= plane_channels; channel -= plane_channels) plane += job.plane_step;
    plane = layout_.tile.planes > 1 ? 0 : uniform(input.source_plane(plane));

    BandRange range;
    int scale = takes_halves() ? 0 : scale_;
#pragma unroll 1
    while (true) {
      wait_for_phase(slot().empty, cursor_.parity ^ 1);
      if (plane < 0) {
        meet();
        return publish(0, 0);
      }
      const Magnitudes seen = share_magnitudes(stage_band(sample, plane, channel, scale, range));
      const std::uint32_t largest = __float_as_uint(seen.largest);
      if (range.ceiling != 0) {
        const unsigned content = range.floor == float_infinity ? not_finite : finite;
        publish(largest != 0 ? content | Band::has_next : content, scale);
        if (largest == 0) return;
      } else if (largest == 0) {
        return publish(zeros, 0);
      } else {
        // Twice to four times the largest would still fit.
        if (largest < float_infinity) scale_ = scale_for(largest, top_exponent - 1);
        if (suits(seen, scale)) return publish(finite, scale);
        range.floor = ~0U;
      }
      scale = largest < float_infinity ? scale_for(largest, top_exponent) : 0;
      const int floor = greater(least_whole_exponent - scale + 127, 0);
      range = {largest < float_infinity ? static_cast<std::uint32_t>(floor) << 23U : float_infinity,
               range.floor};
    }
  }

  /// The exponent of the factor that takes a magnitude to this exponent.
  [[nodiscard]] __device__ __forceinline__ static int scale_for(std::uint32_t bits, int exponent) {
    return lesser(exponent + 127 - static_cast<int>(bits >> 23U), greatest_scale);
  }

  /// Whether all values became normal halves.
  [[nodiscard]] __device__ __forceinline__ static bool suits(Magnitudes seen, int scale) {
    constexpr float largest_half = 65504;
    const float factor = power_of_two(scale);
    return seen.largest * factor <= largest_half &&
           seen.smallest() * factor >= power_of_two(least_whole_exponent);
  }

  [[nodiscard]] __device__ __forceinline__ TileSlot& slot() const {
    return *scratch_.at<TileSlot>(cursor_.offset);
  }

  __device__ __forceinline__ void publish(unsigned flags, int scale) {
    if (uniform(thread() / warp_size) == 0) {
      const int exponent = scratch_.job().exponent - scale;
      if ((flags & finite) != 0 && exponent >= -126 && exponent <= 127) flags |= plain;
      slot().band = {static_cast<int>(flags) - scale * (1 << Band::exponent_shift),
                     power_of_two(exponent)};
      __syncwarp();
      arrive(slot().full);
    }
    cursor_.advance_tiles(layout_.scratch);
  }

  /// Its barrier also ends the writes to the tile.
  __device__ __forceinline__ Magnitudes share_magnitudes(Magnitudes own) {
    auto* const by_warp =
        reinterpret_cast<Magnitudes*>(scratch_.fixed().magnitudes[number_][turn_]);
    turn_ ^= 1;
    const Magnitudes of_warp = warp_magnitudes(own);
    if (thread() % warp_size == 0) by_warp[thread() / warp_size] = of_warp;
    publish_to_tensor_cores();
    meet();
    return warp_magnitudes(by_warp[thread() % (group_threads / warp_size)]);
  }

  __device__ __forceinline__ Magnitudes stage_band(int sample, int plane, int channel, int scale,
                                                   BandRange range) const {
    const ThreadShare own = read_whole(scratch_.fixed().shares[thread()]);
    const Job& job = scratch_.job();
    const Loader& input = arguments_.input;
    const int first = job.first_channel + channel + own.first_channel;
    const std::int64_t element = stride_times(sample, input.tensor.n) +
                                 stride_times(plane, input.tensor.d) +
                                 stride_times(first, input.tensor.c);
    const StagingShare share{
        static_cast<const char*>(input.tensor.data) + element * stored_bytes<float>(input.tensor),
        job.channels - channel - own.first_channel,
        input.prologue.at(sample, first),
        offsets() + own.first_offset,
        own.rounds,
        shared_address(scratch_.at<char>(cursor_.offset + own.target)),
        plane + layout_.tile.input_step.d < input.extents.d ? arguments_.prefetch_bytes : 0};
    const float factor = power_of_two(scale);
    if (input.tensor.storage == Storage::native) {
      if (arguments_.loads_packets)
        return Stager<Splits, 4, true>(arguments_, share, factor, range).run();
      return Stager<Splits, 4, false>(arguments_, share, factor, range).run();
    }
    if constexpr (!Splits) {
      if (takes_halves() && range.ceiling == 0) {
        if (arguments_.loads_packets)
          return Stager<false, 2, true, true>(arguments_, share, 1, range).run();
        return Stager<false, 2, false, true>(arguments_, share, 1, range).run();
      }
    }
    if (arguments_.loads_packets)
      return Stager<Splits, 2, true>(arguments_, share, factor, range).run();
    return Stager<Splits, 2, false>(arguments_, share, factor, range).run();
  }

  const Arguments& arguments_;
  const Layout& layout_;
  Scratch scratch_;
  int number_;
  Cursor cursor_;
  int scale_ = top_exponent - 3;  ///< the exponent of the next tile's factor
  int turn_ = 0;
};

}  // namespace voxfuse::detail::cuda::pipelined
