// One thread's share of a stage of the wgmma engine. It waits in registers while the team finds
// the tile's scale.
#pragma once

#include <cstdint>

#include "cuda/split_tile.hpp"
#include "cuda/wgmma_instructions.hpp"
#include "cuda/wgmma_tiling.hpp"

namespace voxfuse::detail::cuda {

class StagedValues {
 public:
  __device__ __forceinline__ StagedValues(int positions, int thread)
      : positions_(positions), thread_(thread) {}

  /// `offsets` holds, a team's size apart, where the thread's positions lie in the plane.
  __device__ __forceinline__ Magnitudes load(const float* plane, const std::int64_t* offsets,
                                             std::int64_t channel_stride, int channels_left) {
    for_each_slot([&](int slot, int position) {
      const std::int64_t offset = offsets[position - thread_];
      if (offset < 0) return;
      const auto load_channels = [&](int count) {
        visit_channels<M, channels>(plane + offset, channel_stride, count,
                                    [&](int i, const float& x) { values_[slot][i] = __ldg(&x); });
      };
      // A constant count needs no predicates.
      channels_left >= channels ? load_channels(channels) : load_channels(channels_left);
    });
    Magnitudes magnitudes;
    for_each_slot([&](int slot, int /*position*/) {
#pragma unroll
      for (int i = 0; i < channels; i += 2)
        magnitudes.include(values_[slot][i], values_[slot][i + 1]);
    });
    return magnitudes;
  }

  template <bool WithLo>
  __device__ __forceinline__ void write_split(float* tile, float factor) const {
    for_each_slot([&](int slot, int position) {
      uint4* const chunks = reinterpret_cast<uint4*>(tile) + position;
#pragma unroll
      for (int chunk = 0; chunk < 2; ++chunk) {
        SplitPair pairs[4];
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          pairs[i] =
              split(values_[slot][8 * chunk + 2 * i], values_[slot][8 * chunk + 2 * i + 1], factor);
        }
        chunks[chunk * positions_] = {pairs[0].hi, pairs[1].hi, pairs[2].hi, pairs[3].hi};
        if (WithLo)
          chunks[(2 + chunk) * positions_] = {pairs[0].lo, pairs[1].lo, pairs[2].lo, pairs[3].lo};
      }
    });
    publish_to_tensor_cores();
  }

  __device__ __forceinline__ void write_whole(float* tile) const {
    for_each_slot([&](int slot, int position) {
#pragma unroll
      for (int i = 0; i < channels; ++i) tile[i * positions_ + position] = values_[slot][i];
    });
  }

 private:
  static constexpr int channels = WgmmaTiling::stage_channels;

  template <class Body>
  __device__ __forceinline__ void for_each_slot(const Body& body) const {
#pragma unroll
    for (int slot = 0; slot < WgmmaTiling::max_slots; ++slot) {
      const int position = slot * gpu_team_size + thread_;
      if (position >= positions_) break;
      body(slot, position);
    }
  }

  int positions_;
  int thread_;
  float values_[WgmmaTiling::max_slots][channels] = {};
};

}  // namespace voxfuse::detail::cuda
