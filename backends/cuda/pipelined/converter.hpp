// A warpgroup that stages its turns of a team's stages, into a ring of its own.
//
// It scales a tile as suited the last one, and checks afterwards that all values kept their bits.
// If not, it stages the tile again as *bands*: NaN and infinity, and then each range of 2^29 that
// holds a value, with the other values zeroed. The first band whose scale is *ample* takes all that
// is left, as what that loses is lost beside the bias too.
#pragma once

#include <cstdint>

#include "cuda/pipelined/staging.hpp"
#include "cuda/ptx/wgmma.hpp"

namespace voxfuse::detail::cuda::pipelined {

template <bool Splits, int Converters>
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
        for (; skipped < stages; skipped += Converters) run_stage(item.sample, step, skipped);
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

  __device__ __forceinline__ void locate_positions(const Item& item) {
    const Tile& tile = layout_.tile;
    const Loader& input = arguments_.input;
    box_start_ = layout_.box.start(tile, item);
#pragma unroll 1
    for (int index = thread(); index < layout_.scratch.offsets_length; index += group_threads) {
      const Division place = layout_.offset_rounds(index);
      const int turn = place.remainder * layout_.round_positions + place.quotient;
      Index3 source = tile.source(item, tile.position(turn));
      if (tile.planes == 1) source.d = 0;
      const auto offset =
          static_cast<int>(turn >= tile.positions ? in_zero_padding : input.offset(source));
      // Padding keeps its sign, though a box has zeros there.
      offsets()[index] = !arguments_.copies_boxes ? offset
                         : turn >= tile.positions
                             ? INT32_MIN
                             : layout_.box.offset(box_start_, source) | (offset & INT32_MIN);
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

    if (plane < 0) {
      wait_for_phase(slot().empty, cursor_.parity() ^ 1);
      meet();
      return publish(0, 0);
    }
    if (arguments_.copies_boxes) fetch_box(sample, plane, job.first_channel + channel);
    BandRange range;
    int scale = takes_halves() ? 0 : scale_;
#pragma unroll 1
    while (true) {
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
      const int floor = is_ample(scale) ? 0 : greater(least_whole_exponent - scale + 127, 0);
      range = {largest < float_infinity ? static_cast<std::uint32_t>(floor) << 23U : float_infinity,
               range.floor};
    }
  }

  [[nodiscard]] __device__ __forceinline__ char* box() const {
    return scratch_.at<char>(layout_.scratch.boxes + number_ * layout_.scratch.box_bytes);
  }

  /// The last stage's barrier has ended all reads of the box. Prefetching the next would cost more
  /// of the copy engine's time than it saves.
  __device__ __forceinline__ void fetch_box(int sample, int plane, int channel) {
    box_parity_ ^= 1;
    if (uniform(thread() / warp_size) != 0) return;
    const auto [first_plane, h, w] = box_start_;
    const int channels_last[] = {channel, w, h, first_plane + plane, sample};
    const int planar[] = {w, h, first_plane + plane, channel, sample};
    int at[5];
#pragma unroll
    for (int i = 0; i < 5; ++i) at[i] = layout_.has_channels_last ? channels_last[i] : planar[i];
    copy_box(box(), &arguments_.map, at, layout_.box.bytes, scratch_.fixed().copied[number_]);
  }

  /// The exponent of the factor that takes a magnitude to this exponent.
  [[nodiscard]] __device__ __forceinline__ static int scale_for(std::uint32_t bits, int exponent) {
    return lesser(exponent + 127 - static_cast<int>(bits >> 23U), greatest_scale);
  }

  [[nodiscard]] __device__ __forceinline__ bool is_ample(int scale) const {
    return scale >= scratch_.fixed().scale.ample_scale;
  }

  /// Whether all values became normal halves, or all that matter.
  [[nodiscard]] __device__ __forceinline__ bool suits(Magnitudes seen, int scale) const {
    constexpr float largest_half = 65504;
    const float factor = power_of_two(scale);
    return seen.largest * factor <= largest_half &&
           (seen.smallest() * factor >= power_of_two(least_whole_exponent) ||
            (is_ample(scale) && seen.largest * factor >= 1));
  }

  [[nodiscard]] __device__ __forceinline__ TileSlot& slot() const {
    return *scratch_.at<TileSlot>(cursor_.offset());
  }

  __device__ __forceinline__ void publish(unsigned flags, int scale) {
    if (uniform(thread() / warp_size) == 0) {
      const int exponent = scratch_.fixed().scale.exponent - scale;
      if ((flags & finite) != 0 && exponent >= -126 && exponent <= 127) flags |= plain;
      slot().band = {static_cast<int>(flags) - scale * (1 << Band::exponent_shift),
                     power_of_two(exponent)};
      __syncwarp();
      arrive(slot().full);
    }
    cursor_.advance_tiles(layout_.scratch, Converters);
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
    return warp_magnitudes(by_warp[thread() % group_warps]);
  }

  __device__ __forceinline__ Magnitudes stage_band(int sample, int plane, int channel, int scale,
                                                   BandRange range) const {
    const ThreadShare own = read_whole(scratch_.fixed().shares[thread()]);
    const Job& job = scratch_.job();
    const Loader& input = arguments_.input;
    const int first = job.first_channel + channel + own.first_channel;
    const StagingShare share{job.channels - channel - own.first_channel,
                             input.prologue.at(sample, first),
                             offsets() + own.first_offset,
                             own.rounds,
                             shared_address(scratch_.at<char>(cursor_.offset() + own.target)),
                             slot().empty,
                             cursor_.parity() ^ 1};
    if (arguments_.copies_boxes) {
      const std::uint32_t address =
          shared_address(box()) + own.first_channel * layout_.box.channel_bytes;
      return stage_from<BoxSource>(layout_.has_channels_last, share, scale, range, layout_.box,
                                   address, scratch_.fixed().copied[number_], box_parity_);
    }
    const std::int64_t element = stride_times(sample, input.tensor.n) +
                                 stride_times(plane, input.tensor.d) +
                                 stride_times(first, input.tensor.c);
    return stage_from<MemorySource>(
        arguments_.loads_packets, share, scale, range, input.tensor,
        static_cast<const char*>(input.tensor.data) + element * stored_bytes<float>(input.tensor),
        share.channels,
        plane + layout_.tile.input_step.d < input.extents.d ? arguments_.prefetch_bytes : 0);
  }

  /// `given` makes the source.
  template <template <int, bool> class Source, class... Given>
  __device__ __forceinline__ Magnitudes stage_from(bool in_packets, const StagingShare& share,
                                                   int scale, BandRange range,
                                                   Given&&... given) const {
    const auto with = [&]<int Bytes, bool AsItIs>() {
      const auto run = [&]<class Own>(const Own& source) {
        return Stager<Splits, Own, AsItIs>(arguments_, source, share, power_of_two(scale), range)
            .run();
      };
      return in_packets ? run(Source<Bytes, true>(given...)) : run(Source<Bytes, false>(given...));
    };
    if (arguments_.input.tensor.storage == Storage::native)
      return with.template operator()<4, false>();
    if constexpr (!Splits) {
      if (takes_halves() && range.ceiling == 0) return with.template operator()<2, true>();
    }
    return with.template operator()<2, false>();
  }

  const Arguments& arguments_;
  const Layout& layout_;
  Scratch scratch_;
  int number_;
  Cursor cursor_;
  int scale_ = top_exponent - 3;  ///< the exponent of the next tile's factor
  int turn_ = 0;
  Index3 box_start_{};
  int box_parity_ = 1;
};

}  // namespace voxfuse::detail::cuda::pipelined
