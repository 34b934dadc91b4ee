// Brings a box of one factor into a slot. A table locates each cell, and serves all boxes unless
// their padding repeats values. A thread takes one octet of several cells at once.
#pragma once

#include "cuda/pipelined_correlation/arguments.hpp"

namespace voxfuse::detail::cuda::pipelined_correlation {

/// How a box's floats become two pieces: as scaled halves, or as some of three of bfloat16.
enum class Pieces { halves, first_and_second, first_and_third, second_alone };

class Stager {
  static constexpr int octet = Tiling::octet;
  /// The bit above each of the three positions in a word.
  static constexpr std::uint32_t guards = (1U | 1U << 10U | 1U << 20U) * most_positions;

 public:
  __device__ __forceinline__ Stager(const Arguments& work, int number, Header& header)
      : tiling_(work.tiling),
        source_(work.sources[number]),
        factor_(number == 0 ? work.tiling.outputs : work.tiling.inputs),
        first_channel_(header.first_channels[number]),
        channel_count_(header.channel_counts[number]),
        cells_(header.cells() + number * work.tiling.outputs.cells) {}

  /// For a box that meets no padding but zeros, or else for the one at `origin`.
  __device__ __forceinline__ void locate(int rank, int threads, const Index3* origin) const {
    const TensorRef& tensor = source_.loader.tensor;
    const int plane_gap =
        factor_.first > 0 ? 0 : factor_.octets * factor_.pitch - factor_.h.cells * factor_.w.cells;
#pragma unroll 1
    for (int number = rank; number < factor_.cells; number += threads) {
      const Index3 cell = factor_.numbering.cell(number);
      const Index3 from{factor_.d.position_of(cell.d, 0) + factor_.d.padding,
                        factor_.h.position_of(cell.h, 0) + factor_.h.padding,
                        factor_.w.position_of(cell.w, 0) + factor_.w.padding};
      std::int64_t offset = tensor.offset(from);
      std::uint32_t positions = packed(from);
      if (origin != nullptr) {
        offset = factor_.offset_of(source_.loader, number, *origin);
        positions = offset < 0 ? 0 : packed({1, 1, 1});
      }
      cells_[number] = {offset * stored_bytes<float>(tensor), positions,
                        (factor_.first + number + cell.d * plane_gap) * Tiling::entry_bytes};
    }
  }

  [[nodiscard]] __device__ __forceinline__ bool repeats_values(Index3 origin) const {
    if (source_.loader.mode == PaddingMode::zeros) return false;
    const Index3 first = first_position(origin);
    const Index3 all = source_.loader.extents;
    const Index3 reach = tiling_.input_reach;
    return (first.d | first.h | first.w) < 0 || first.d + reach.d > all.d ||
           first.h + reach.h > all.h || first.w + reach.w > all.w;
  }

  /// Returns the magnitudes of the thread's values, if it splits them.
  __device__ __forceinline__ Magnitudes run(int box, int next_box, bool is_located, char* slot,
                                            Pieces pieces, float scale) const {
    const Thread thread = thread_for(box, next_box, is_located, slot);
    if (!tiling_.splits && source_.has_packets) {
      copy_packets(thread);
      return {};
    }
    constexpr int at_once = loaded_at_once;
    const Storage storage = source_.loader.tensor.storage;
    Magnitudes sizes;
#pragma unroll 1
    for (int cell = thread.first_cell; cell < factor_.cells; cell += at_once * thread.cell_step) {
      std::uint32_t words[at_once][octet] = {};
      const auto load_each = [&](const auto& load) {
#pragma unroll
        for (int i = 0; i < at_once; ++i) {
          const Found found = find(thread, cell + i * thread.cell_step);
          load(found.global, found.channels, words[i]);
        }
      };
      if (storage != Storage::native) {
        load_each([&](auto... from) { load_apart<std::uint16_t>(thread, from...); });
      } else if (!source_.has_packets) {
        load_each([&](auto... from) { load_apart<std::uint32_t>(thread, from...); });
      } else {
        load_each([&](const char* global, int count, std::uint32_t* to) {
          load_if(count > 0, reinterpret_cast<const uint4*>(global), to);
          load_if(count > 4, reinterpret_cast<const uint4*>(global) + 1, to + 4);
          prefetch(global + thread.ahead);
        });
      }
      const auto store_each = [&](const auto& convert) {
#pragma unroll
        for (int i = 0; i < at_once; ++i) {
          Entry both[2];
#pragma unroll
          for (int pair = 0; pair < octet / 2; ++pair) {
            const SplitPair own = convert(words[i][2 * pair], words[i][2 * pair + 1]);
            both[0].lane[pair] = own.hi;
            both[1].lane[pair] = own.lo;
          }
          store(thread, cell + i * thread.cell_step, both[0], 0);
          if (tiling_.splits) store(thread, cell + i * thread.cell_step, both[1], 1);
        }
      };
      if (!tiling_.splits) {
        store_each([](std::uint32_t x, std::uint32_t y) { return SplitPair{x | y << 16U, 0}; });
        continue;
      }
      if (storage != Storage::native) widen_all(words, storage);
      const auto split_each = [&](const auto& convert) {
        store_each([&](std::uint32_t x, std::uint32_t y) {
          sizes.include(__uint_as_float(x), __uint_as_float(y));
          return convert(__uint_as_float(x), __uint_as_float(y));
        });
      };
      if (pieces == Pieces::halves) {
        split_each([&](float x, float y) { return split(x, y, scale); });
      } else {
        split_each([&](float x, float y) { return in_bfloat16(x, y, pieces); });
      }
    }
    return sizes;
  }

 private:
  using Entry = Quad<std::uint32_t>;

  struct Thread {
    const char* global;  ///< of its octet, where the table's offsets start
    std::int64_t ahead;  ///< to the next box
    char* scratch;
    int channels;
    int first_cell;
    int cell_step;
    /// With a cell's positions added and taken off, these keep their guards if it is no padding.
    std::uint32_t below;
    std::uint32_t above;
  };
  struct Found {
    const char* global;
    int channels;
  };

  [[nodiscard]] __device__ __forceinline__ static std::uint32_t packed(Index3 positions) {
    return (positions.d * 1024 + positions.h) * 1024 + positions.w;
  }

  [[nodiscard]] __device__ __forceinline__ Index3 first_position(Index3 origin) const {
    return {origin.d * factor_.d.stride.divisor() - factor_.d.padding,
            origin.h * factor_.h.stride.divisor() - factor_.h.padding,
            origin.w * factor_.w.stride.divisor() - factor_.w.padding};
  }

  [[nodiscard]] __device__ __forceinline__ Thread thread_for(int box, int next_box, bool is_located,
                                                             char* slot) const {
    const TensorRef& tensor = source_.loader.tensor;
    // Neighbouring threads read neighbours.
    const auto [slow, fast] = source_.lanes(own_rank() % group_threads);
    const int own_octet = tensor.c == 1 ? fast : slow;
    const int cell = tensor.c == 1 ? slow : fast;
    const auto [sample, in_sample] = tiling_.sample_boxes(box);
    const Index3 origin = tiling_.origin_of(in_sample);
    const Index3 first = is_located ? Index3{-1, -1, -1} : first_position(origin);
    const Index3 all = source_.loader.extents;
    const auto limits = [](Index3 of) {
      const auto within = [](int limit) { return lesser(greater(limit, 0), most_positions); };
      return packed({within(of.d), within(of.h), within(of.w)});
    };
    const int channel = own_octet * octet;
    const auto offset_of = [&](Index3 at) {
      return at.d * tensor.d + at.h * tensor.h + at.w * tensor.w;
    };
    const std::int64_t start = stride_times(sample, tensor.n) +
                               stride_times(first_channel_ + channel, tensor.c) +
                               (is_located ? 0 : offset_of(first));
    const Division next = tiling_.sample_boxes(next_box);
    const Index3 later = tiling_.origin_of(next.remainder);
    const std::int64_t ahead = (next.quotient - sample) * tensor.n +
                               offset_of({(later.d - origin.d) * factor_.d.stride.divisor(),
                                          (later.h - origin.h) * factor_.h.stride.divisor(),
                                          (later.w - origin.w) * factor_.w.stride.divisor()});
    return {
        static_cast<const char*>(tensor.data) + start * stored_bytes<float>(tensor),
        ahead * stored_bytes<float>(tensor),
        slot + own_octet * factor_.pitch * Tiling::entry_bytes,
        channel_count_ - channel,
        own_octet < factor_.octets && cell < source_.cell_step ? cell : factor_.cells,
        source_.cell_step,
        guards - limits({-first.d, -first.h, -first.w}),
        guards - packed({1, 1, 1}) + limits({all.d - first.d, all.h - first.h, all.w - first.w})};
  }

  [[nodiscard]] __device__ __forceinline__ Found find(const Thread& thread, int number) const {
    const Cell cell = read_whole(cells_[lesser(number, factor_.cells - 1)]);
    const bool exists =
        ((thread.below + cell.positions) & (thread.above - cell.positions) & guards) == guards;
    return {thread.global + cell.bytes, exists && number < factor_.cells ? thread.channels : 0};
  }

  __device__ __forceinline__ void store(const Thread& thread, int number, const Entry& entry,
                                        int piece) const {
    if (number >= factor_.cells) return;
    reinterpret_cast<Entry*>(thread.scratch + cells_[number].place)[piece * tiling_.piece_entries] =
        entry;
  }

  __device__ __forceinline__ void copy_packets(const Thread& thread) const {
    constexpr int at_once = copied_at_once;
#pragma unroll 1
    for (int cell = thread.first_cell; cell < factor_.cells; cell += at_once * thread.cell_step) {
      Entry entries[at_once] = {};
#pragma unroll
      for (int i = 0; i < at_once; ++i) {
        const Found found = find(thread, cell + i * thread.cell_step);
        load_if(found.channels > 0, reinterpret_cast<const uint4*>(found.global), entries[i].lane);
        prefetch(found.global + thread.ahead);
      }
#pragma unroll
      for (int i = 0; i < at_once; ++i) store(thread, cell + i * thread.cell_step, entries[i], 0);
    }
  }

  template <class Word>
  __device__ __forceinline__ void load_apart(const Thread& thread, const char* global, int count,
                                             std::uint32_t* words) const {
    const auto* from = reinterpret_cast<const Word*>(global);
    // Among eight neighbours, each channel is some thread's.
    if (lane() % octet < count)
      prefetch(reinterpret_cast<const char*>(from + lane() % octet * source_.loader.tensor.c) +
               thread.ahead);
#pragma unroll
    for (int i = 0; i < octet; ++i) {
      load_if(i < count, from, words[i]);
      M::advance(from, source_.loader.tensor.c);
    }
  }

  template <int Count>
  __device__ __forceinline__ static void widen_all(std::uint32_t (&words)[Count][octet],
                                                   Storage storage) {
#pragma unroll
    for (int i = 0; i < Count * octet; ++i) {
      std::uint32_t& word = words[i / octet][i % octet];
      word = storage == Storage::bfloat16 ? word << 16U
                                          : __float_as_uint(__low2float(halves_of(word)));
    }
  }

  __device__ __forceinline__ static SplitPair in_bfloat16(float x, float y, Pieces pieces) {
    std::uint32_t first[3];
    std::uint32_t second[3];
    cut_into_pieces(x, first);
    cut_into_pieces(y, second);
    const auto pair = [&](int piece) { return first[piece] >> 16U | second[piece]; };
    return {pieces == Pieces::second_alone ? pair(1) : pair(0),
            pieces == Pieces::first_and_third ? pair(2) : pair(1)};
  }

  const Tiling& tiling_;
  const Source& source_;
  const StagedFactor& factor_;
  const int& first_channel_;
  const int& channel_count_;
  Cell* cells_;
};

}  // namespace voxfuse::detail::cuda::pipelined_correlation
