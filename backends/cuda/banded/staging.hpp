// Stages one input plane of the banded engine: a warp's square with its halo. Lanes take pairs of
// neighbours, three rows at a time.
#pragma once

#include <cstdint>

#include "cuda/banded/tiling.hpp"
#include "cuda/split/tile.hpp"
#include "kernel/loader.hpp"
#include "kernel/storage.hpp"

namespace voxfuse::detail::cuda {

/// One warp's.
template <int Size>
struct alignas(16) BandedScratch {
  static constexpr int extent = BandedTiling::square + Size - 1;
  static constexpr int turns = divide_up(extent, 3);
  /// Two products read 24 halves of a row. With this pitch, eight rows meet no bank twice.
  static constexpr int row_pairs = 12;

  union {
    std::uint32_t halves[2][3 * turns][row_pairs];  ///< hi and lo
    float whole[3 * turns][2 * row_pairs];          ///< of a plane that cannot be split
  };
  int2 offsets[turns][warp_size];  ///< in the input's plane; negative in zero padding
};

template <int Size, bool Rounds>
class BandedStaging {
 public:
  using Scratch = BandedScratch<Size>;

  /// `origin` is in the padded input.
  __device__ __forceinline__ BandedStaging(const Loader& input, Scratch& scratch, int sample,
                                           int channel, Index3 origin)
      : input_(input),
        scratch_(scratch),
        first_plane_(origin.d),
        first_(static_cast<const char*>(input.tensor.data) +
               stored_bytes<float>(input.tensor) *
                   (stride_times(sample, input.tensor.n) + stride_times(channel, input.tensor.c))) {
    constexpr int pairs = Scratch::extent / 2;
    const int own = min(lane(), 3 * pairs - 1);  // the last lanes repeat another's work
    const int row = own / pairs;
    place_ = row * Scratch::row_pairs + own % pairs;
#pragma unroll 1
    for (int turn = 0; turn < Scratch::turns; ++turn) {
      const auto offset = [&](int column) {
        const int h = origin.h + min(3 * turn + row, Scratch::extent - 1);
        return static_cast<int>(input.offset_in_plane(h, origin.w + own % pairs * 2 + column));
      };
      scratch.offsets[turn][lane()] = {offset(0), offset(1)};
    }
    // Halves past the halo meet only zero weights, but must be finite.
    __syncwarp();
#pragma unroll 1
    for (int i = lane(); i < static_cast<int>(sizeof(scratch.halves) / sizeof(uint4));
         i += warp_size)
      reinterpret_cast<uint4*>(&scratch)[i] = {};
  }

  /// Starts the loads of each plane in turn, counted from the origin.
  __device__ __forceinline__ void load(int plane) {
    if (plane % warp_size == 0) sources_ = input_.source_plane(first_plane_ + plane + lane());
    const int source = __shfl_sync(~0U, sources_, plane % warp_size);
    if (input_.tensor.storage == Storage::native) {
      load_words<std::uint32_t>(source);
    } else {
      load_words<std::uint16_t>(source);
    }
  }

  /// Waits for the loads.
  __device__ __forceinline__ TileExponents exponents() {
    if (input_.tensor.storage == Storage::float16) widen<Float16>();
    if (input_.tensor.storage == Storage::bfloat16) widen<BFloat16>();
    Magnitudes own;
#pragma unroll
    for (int turn = 0; turn < Scratch::turns; ++turn) own.include(value(turn, 0), value(turn, 1));
    return warp_exponents(own);
  }

  __device__ __forceinline__ void write(TileScale scale) const {
    constexpr int turn_pairs = 3 * Scratch::row_pairs;
    __syncwarp();
    if (scale.splits()) {
#pragma unroll
      for (int turn = 0; turn < Scratch::turns; ++turn) {
        const SplitPair pair = split(value(turn, 0), value(turn, 1), scale.factor);
        (&scratch_.halves[0][0][0])[turn * turn_pairs + place_] = pair.hi;
        if (!Rounds) (&scratch_.halves[1][0][0])[turn * turn_pairs + place_] = pair.lo;
      }
    } else {
#pragma unroll
      for (int turn = 0; turn < Scratch::turns; ++turn) {
        reinterpret_cast<float2*>(&scratch_)[turn * turn_pairs + place_] = {value(turn, 0),
                                                                            value(turn, 1)};
      }
    }
    __syncwarp();
  }

 private:
  [[nodiscard]] __device__ __forceinline__ float value(int turn, int column) const {
    return __uint_as_float(bits_[turn][column]);
  }

  template <class Word>
  __device__ __forceinline__ void load_words(int source) {
    const Word* const plane =
        reinterpret_cast<const Word*>(first_) + stride_times(source, input_.tensor.d);
    const int own = lane();
    const int padding = source < 0 ? INT32_MAX : -1;  // the largest offset that is not loaded
#pragma unroll
    for (int turn = 0; turn < Scratch::turns; ++turn) {
      const int2 offsets = scratch_.offsets[turn][own];
      bits_[turn][0] = bits_[turn][1] = 0;
      load_if(offsets.x > padding, moved(plane, offsets.x, sizeof(Word)), bits_[turn][0]);
      load_if(offsets.y > padding, moved(plane, offsets.y, sizeof(Word)), bits_[turn][1]);
    }
  }

  template <class Element>
  __device__ __forceinline__ void widen() {
#pragma unroll
    for (auto& pair : bits_) {
      for (std::uint32_t& bits : pair)
        bits = __float_as_uint(M::widen(same_bits<Element>(static_cast<std::uint16_t>(bits))));
    }
  }

  const Loader& input_;
  Scratch& scratch_;
  int first_plane_;
  int sources_ = 0;  ///< of the next planes, one in each lane
  const char* first_;
  int place_;  ///< of the lane's first pair in scratch
  std::uint32_t bits_[Scratch::turns][2];
};

}  // namespace voxfuse::detail::cuda
