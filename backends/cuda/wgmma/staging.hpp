// Stages the wgmma engine's tile. Two tables in scratch say where a value lies: one has the start
// of each slot, and the other each position's offset from there.
#pragma once

#include <cstdint>

#include "cuda/ptx/wgmma.hpp"
#include "cuda/split/tile.hpp"
#include "cuda/wgmma/arguments.hpp"
#include "kernel/storage.hpp"

namespace voxfuse::detail::cuda {

__device__ __forceinline__ void locate_positions(const WgmmaArguments& arguments,
                                                 const TeamWork& work) {
  const WgmmaTiling& tiling = arguments.tiling;
  const RunStart start = work.place().start;
  int* const offsets = work.at<int>(tiling.positions_start);
#pragma unroll 1
  for (int i = work.thread; i < tiling.source_count * tiling.positions.divisor();
       i += gpu_team_size) {
    const Division place = tiling.positions(i);
    offsets[i] = tiling.strips.input_at(arguments.input, start, place.remainder,
                                        tiling.sources[place.quotient]);
  }
}

/// A thread copies the slots that it will locate, so no barrier is needed before `locate_slots`.
__device__ __forceinline__ void copy_header(const WgmmaArguments& arguments, const TeamWork& work,
                                            int job) {
  const WgmmaTiling& tiling = arguments.tiling;
  const int entries = tiling.header_bytes / 16;
  const uint4* const header = arguments.tables.headers + stride_times(job, entries);
#pragma unroll 1
  for (int i = (work.thread + (tiling.slots_start - WgmmaTiling::header_start) / 16) &
               (gpu_team_size - 1);
       i < entries; i += gpu_team_size) {
    copy_async(work.at<uint4>(WgmmaTiling::header_start) + i, header + i);
  }
}

__device__ __forceinline__ void locate_slots(const WgmmaArguments& arguments,
                                             const TeamWork& work) {
  const WgmmaTiling& tiling = arguments.tiling;
  const TensorRef& tensor = arguments.input.tensor;
  const int bytes = tensor.storage == Storage::native ? 4 : 2;
  wait_for_copies();
#pragma unroll 1
  for (int i = work.thread; i < tiling.slot_count(); i += gpu_team_size) {
    const SlotEntry slot = work.at<SlotEntry>(tiling.slots_start)[i];
    const int plane = tiling.strips.spans
                          ? 0
                          : arguments.input.source_plane(
                                work.place().plane * tiling.strips.input_step.d + slot.plane);
    const std::int64_t offset =
        stride_times(work.place().sample, tensor.n) +
        stride_times(work.place().group * tiling.in_channels + slot.channel, tensor.c) +
        stride_times(plane, tensor.d);
    SlotSource source{static_cast<const char*>(tensor.data) + offset * bytes,
                      tiling.rows.narrow ? bytes : static_cast<int>(tensor.c),
                      tiling.positions_start + 4 * slot.source * tiling.positions.divisor()};
    if ((slot.channel | plane) < 0) {
      source.first = reinterpret_cast<const char*>(arguments.tables.zeros);
      source.stride = tiling.rows.narrow ? 0 : -1;
    }
    work.at<SlotSource>(tiling.sources_start)[i] = source;
  }
}

/// What a thread knows of a tile once it has written its share.
struct WrittenTile {
  TileScale scale;
  bool is_lossy;

  /// A barrier. The tile splits only if no thread's share loses bits.
  [[nodiscard]] __device__ __forceinline__ TileScale wait() const {
    // The vote tells ptxas that all lanes branch alike. Without it, every later shuffle
    // synchronises.
    return __any_sync(~0U, __syncthreads_or(static_cast<int>(is_lossy))) ? TileScale{} : scale;
  }
};

/// One thread's share of a stage. It waits in registers while the team finds the tile's scale.
template <int Shape>
class StagedValues {
 public:
  /// Starts the loads.
  __device__ __forceinline__ StagedValues(const WgmmaArguments& arguments, const TeamWork& work,
                                          int stage)
      : arguments_(arguments),
        tiling_(arguments.tiling),
        work_(work),
        thread_(work.thread),
        stage_(stage) {
    const SlotSource* const slots =
        work.at<SlotSource>(tiling_.sources_start) + stage * tiling_.stage_lines;
    if (storage() == Storage::native) {
      load<std::uint32_t>(slots);
    } else {
      load<std::uint16_t>(slots);
    }
  }

  /// Finds the scale with `find(magnitudes)`, which holds a barrier, and writes the tile.
  template <class Find>
  __device__ __forceinline__ WrittenTile write(const Find& find) {
    return write<shape.items>(find, [] {});
  }

  /// Calls `meanwhile` once the `First` items have freed their registers.
  template <int First, class Find, class Meanwhile>
  __device__ __forceinline__ WrittenTile write(const Find& find, const Meanwhile& meanwhile) {
    const bool is_raw = shape.rounds && storage() == Storage::float16;
    Magnitudes own;
    if (is_raw) {
      pair_halves();
      own = raw_magnitudes();
    } else {
      if (!shape.rounds && storage() == Storage::float16) widen<Float16>();
      if (storage() == Storage::bfloat16) widen<BFloat16>();
      own = magnitudes();
    }
    const TileScale scale = find(own);
    const bool is_lossy = !is_raw && loses_bits(own, scale.factor);
    thread_ = work_.renewed().thread;
    write_items<0, First>(is_raw, scale.factor);
    meanwhile();
    write_items<First, shape.items>(is_raw, scale.factor);
    publish_to_tensor_cores();
    return {scale, is_lossy};
  }

 private:
  static constexpr WgmmaShape shape = wgmma_shapes[Shape];
  using Bits = std::uint32_t[line_slots];

  [[nodiscard]] __device__ __forceinline__ Storage storage() const {
    return arguments_.input.tensor.storage;
  }

  [[nodiscard]] __device__ __forceinline__ float value(int item, int slot) const {
    return __uint_as_float(bits_[item][slot]);
  }

  /// Threads past the end of the tile repeat its last item.
  [[nodiscard]] __device__ __forceinline__ int index_of(int item) const {
    return min(item * gpu_team_size + thread_, tiling_.tile_items - 1);
  }

  template <int First = 0, int End = shape.items, class Body>
  __device__ __forceinline__ void for_each_item(const Body& body) const {
#pragma unroll
    for (int item = First; item < End; ++item) {
      if (item > 0 && item % shape.batch == 0 && item * gpu_team_size >= tiling_.tile_items) break;
      body(item);
    }
  }

  /// Two-byte values end up in the lower halves, or in pairs if they load as packets.
  template <class Word>
  __device__ __forceinline__ void load(const SlotSource* slots) {
    const auto offset_at = [&](const SlotSource& slot, int position) {
      return work_.at<const int>(slot.offsets)[position];
    };
    const auto word_at = [](const char* address) { return reinterpret_cast<const Word*>(address); };
    constexpr int bytes = sizeof(Word);
    if (shape.one_stage && tiling_.rows.narrow) {
      for_each_item([&](int item) {
        const auto [line, position] = arguments_.item_divider(index_of(item));

        const int offset = offset_at(slots[line * line_slots], position);
#pragma unroll
        for (int i = 0; i < line_slots; ++i) {
          const SlotSource slot = read_whole(slots[line * line_slots + i]);
          load_if(offset >= 0, word_at(moved(slot.first, offset, slot.stride)), bits_[item][i]);
        }
      });
    } else if (arguments_.loads_packets) {
      for_each_item([&](int item) {
        const auto [position, line] = arguments_.item_divider(index_of(item));
        const SlotSource slot = read_whole(slots[line]);
        const int offset = offset_at(slot, position);
        const auto* const packets =
            reinterpret_cast<const uint4*>(moved(slot.first, offset, bytes));
#pragma unroll
        for (int i = 0; i < static_cast<int>(sizeof(Word)) / 2; ++i) {
          load_if(offset >= 0 && slot.stride >= 0, packets + i, bits_[item] + 4 * i);
        }
      });
    } else {
      for_each_item([&](int item) {
        const auto [line, position] = arguments_.item_divider(index_of(item));
        const SlotSource slot = read_whole(slots[line]);
        const int offset = offset_at(slot, position);
        const char* const first = moved(slot.first, offset, bytes);
#pragma unroll
        for (int i = 0; i < line_slots; ++i) {
          load_if(offset >= 0 && slot.stride >= 0,
                  word_at(i == 0 ? first : moved(first, slot.stride, i * bytes)), bits_[item][i]);
        }
      });
    }
  }

  template <class Element>
  __device__ __forceinline__ void widen() {
    const auto widened = [](std::uint32_t bits) {
      return __float_as_uint(M::widen(same_bits<Element>(static_cast<std::uint16_t>(bits))));
    };
    if (arguments_.loads_packets) {
      for_each_item([&](int item) {
#pragma unroll
        for (int i = line_slots - 1; i >= 0; --i)
          bits_[item][i] = widened(bits_[item][i / 2] >> (i % 2 * 16U));
      });
    } else {
      for_each_item([&](int item) {
#pragma unroll
        for (std::uint32_t& bits : bits_[item]) bits = widened(bits);
      });
    }
  }

  [[nodiscard]] __device__ __forceinline__ float largest_of(int item) const {
    float largest = M::max(fabsf(value(item, 0)), fabsf(value(item, 1)));
#pragma unroll
    for (int i = 2; i < line_slots; ++i) largest = M::max(largest, fabsf(value(item, i)));
    return largest;
  }

  /// Unless its line is narrow, only an item's largest value counts; see `loses_bits`.
  [[nodiscard]] __device__ __forceinline__ Magnitudes magnitudes() const {
    Magnitudes magnitudes;
    for_each_item([&](int item) { magnitudes.include(largest_of(item)); });
    if (shape.one_stage && tiling_.rows.narrow) {
      for_each_item([&](int item) {
#pragma unroll
        for (int i = 0; i < line_slots; ++i) magnitudes.include_small(value(item, i));
      });
    }
    return magnitudes;
  }

  /// A value far below the tile's largest loses bits. That is harmless beside a value of the same
  /// item, which goes into the same outputs, if that one is large enough to make up for the stage's
  /// smallest weight. The stage's `cover` is the exponent that it then has once scaled. Two values
  /// that reach its `pair_cover` do too, so one zero among the weights costs no speed.
  [[nodiscard]] __device__ __forceinline__ bool loses_bits(Magnitudes own, float factor) const {
    const float cover = power_of_two(work_.stage_at(stage_).cover);
    if (!__any_sync(~0U, own.smallest() * factor < cover)) return false;
    const float pair_cover = power_of_two(work_.stage_at(stage_).pair_cover);
    bool is_lossy = false;
    for_each_item([&](int item) {
      if (!__any_sync(~0U, largest_of(item) * factor < cover)) return;
      Magnitudes each;
      float second = 0;
#pragma unroll
      for (int i = 0; i < line_slots; ++i) {
        second = fmaxf(second, fminf(each.largest, fabsf(value(item, i))));
        each.include(value(item, i));
      }
      is_lossy = is_lossy || (each.largest * factor < cover && second * factor < pair_cover &&
                              each.smallest() * factor < power_of_two(least_whole_exponent));
    });
    return is_lossy;
  }

  __device__ __forceinline__ void pair_halves() {
    if (!arguments_.loads_packets) {
      for_each_item([&](int item) {
        Bits& bits = bits_[item];
#pragma unroll
        for (int i = 0; i < 4; ++i) bits[i] = __byte_perm(bits[2 * i], bits[2 * i + 1], 0x5410);
      });
    }
  }

  /// Halves need no scale, so they only have to be finite.
  [[nodiscard]] __device__ __forceinline__ Magnitudes raw_magnitudes() const {
    __half2 zeros{};
    for_each_item([&](int item) {
#pragma unroll
      for (int i = 0; i < 4; ++i) zeros = __hfma2(halves_of(bits_[item][i]), __half2{}, zeros);
    });
    Magnitudes magnitudes;
    magnitudes.include(__low2float(zeros) + __high2float(zeros) + (1 << top_exponent));
    return magnitudes;
  }

  template <int First, int End>
  __device__ __forceinline__ void write_items(bool is_raw, float factor) const {
    if (arguments_.loads_packets) {
      write_items<First, End>(is_raw, factor, [&](int index) {
        const Division place = arguments_.item_divider(index);
        return place.remainder * tiling_.positions.divisor() + place.quotient;
      });
    } else {
      write_items<First, End>(is_raw, factor, [](int index) { return index; });
    }
  }

  template <int First, int End, class InTile>
  __device__ __forceinline__ void write_items(bool is_raw, float factor,
                                              const InTile& in_tile) const {
    const auto target = [&](int item) {
      return work_.at<uint4>(tiling_.tile_start) + in_tile(index_of(item));
    };
    if (is_raw) {
      for_each_item<First, End>([&](int item) {
        const Bits& bits = bits_[item];
        *target(item) = {bits[0], bits[1], bits[2], bits[3]};
      });
    } else {
      for_each_item<First, End>([&](int item) { write_split(item, factor, target(item)); });
    }
  }

  __device__ __forceinline__ void write_split(int item, float factor, uint4* hi) const {
    SplitPair pairs[4];
#pragma unroll
    for (int i = 0; i < 4; ++i)
      pairs[i] = split(value(item, 2 * i), value(item, 2 * i + 1), factor);

    *hi = {pairs[0].hi, pairs[1].hi, pairs[2].hi, pairs[3].hi};
    if (!shape.rounds)
      hi[tiling_.tile_items] = {pairs[0].lo, pairs[1].lo, pairs[2].lo, pairs[3].lo};
  }

  const WgmmaArguments& arguments_;
  const WgmmaTiling& tiling_;
  const TeamWork& work_;
  int thread_;
  int stage_;
  Bits bits_[shape.items] = {};
};

}  // namespace voxfuse::detail::cuda
