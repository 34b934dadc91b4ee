// The ways in which a pass of the thin engine ends, all on a warp's own values.
#pragma once

#include <cstdint>

#include "cuda/epilogue/column_target.hpp"
#include "cuda/epilogue/steps_in_place.hpp"
#include "cuda/epilogue/warp_sums.hpp"
#include "cuda/thin/arguments.hpp"
#include "kernel/storage.hpp"

namespace voxfuse::detail::cuda {

/// A thread's four voxels in the first plane of the box: two pairs along w.
struct ThinVoxels {
  Index3 pairs[2];
  std::uint32_t mask;  ///< of those that exist
};

/// With `InQuads`, a thread's four voxels are aligned neighbours, and all or none exist.
template <bool InQuads>
class ThinStore {
 public:
  __device__ __forceinline__ ThinStore(const ThinArguments& arguments, const ThinRows& rows,
                                       const ThinVoxels& voxels, int lead)
      : arguments_(arguments),
        tensor_(arguments.program.store),
        target_(tensor_, rows.sample, rows.channel, voxels.pairs[0], lead),
        between_pairs_(tensor_.offset(voxels.pairs[1]) - tensor_.offset(voxels.pairs[0]) -
                       tensor_.w),
        mask_((rows.channels > 0 ? voxels.mask : 0) | (rows.channels > 1 ? voxels.mask << 4U : 0)) {
  }

  template <int Count>
  __device__ __forceinline__ void take(const float (&values)[2][Count], ThinPlanes planes) {
    with_storage<float>(tensor_.storage, [&](auto tag) {
      using Element = Stored<decltype(tag)>;
      const auto for_each_plane = [&](const auto& store) {
#pragma unroll
        for (int plane = 0; plane < Count / 4; ++plane) {
          const float* const rows[2] = {values[0] + 4 * plane, values[1] + 4 * plane};
          store(target_.take<Element>(tensor_.d), rows, planes.has(plane) ? mask_ : 0);
        }
      };
      if constexpr (InQuads) {
        for_each_plane([&](auto... plane) { store_quads(plane...); });
      } else if (arguments_.stores_pairs) {
        for_each_plane([&](auto... plane) { store_voxels<true>(plane...); });
      } else {
        for_each_plane([&](auto... plane) { store_voxels<false>(plane...); });
      }
    });
  }

 private:
  template <class Element>
  __device__ __forceinline__ void store_quads(Element* target, const float* const* rows,
                                              std::uint32_t mask) const {
#pragma unroll
    for (unsigned row = 0; row < 2; ++row) {
      if (row > 0) M::advance(target, tensor_.c);
      store_packet_if((mask >> 4 * row & 1U) != 0, target,
                      Packet<Element, 4>::template pack<M>(rows[row]));
    }
  }

  template <bool InPairs, class Element>
  __device__ __forceinline__ void store_voxels(Element* target, const float* const* rows,
                                               std::uint32_t mask) const {
#pragma unroll
    for (unsigned voxel = 0; voxel < 4; ++voxel) {
      if (voxel > 0) M::advance(target, voxel == 2 ? between_pairs_ : tensor_.w);
      const float pair[2] = {rows[0][voxel], rows[1][voxel]};
      const bool exists = (mask >> voxel & 1U) != 0;
      if constexpr (InPairs) {
        store_packet_if(exists, target, Packet<Element, 2>::template pack<M>(pair));
      } else {
        store_packet_if(exists, target, narrow<M, Element>(pair[0]));
        store_packet_if((mask >> (voxel + 4) & 1U) != 0, target + tensor_.c,
                        narrow<M, Element>(pair[1]));
      }
    }
  }

  const ThinArguments& arguments_;
  const TensorRef& tensor_;
  ColumnTarget target_;
  std::int64_t between_pairs_;
  std::uint32_t mask_;  ///< of the first row's voxels, and above it of the second's
};

/// Windows of 2 x 2 x 2 lie whole in one thread.
class ThinPool {
 public:
  __device__ __forceinline__ ThinPool(const ThinArguments& arguments, const ThinRows& rows,
                                      const ThinVoxels& voxels, int lead)
      : pooling_(arguments.program.pooling),
        target_(pooling_.target, rows.sample, rows.channel,
                {voxels.pairs[0].d >> 1, voxels.pairs[0].h >> 1, voxels.pairs[0].w >> 1}, lead / 2),
        channels_(voxels.mask == 15 ? rows.channels : 0) {}

  template <int Count>
  __device__ __forceinline__ void take(const float (&values)[2][Count], ThinPlanes planes) {
    constexpr int windows = Count / 8;
    float totals[windows][2];
    with_fold<M>(pooling_.reducer, [&](auto fold) {
      // Scaling each value keeps a mean in range where the sum is not.
      const float scale = decltype(fold)::sums ? pooling_.scale.as<float>() : 1;
#pragma unroll
      for (int i = 0; i < 2 * Count; ++i) {
        float& total = totals[i / 16][i % 2];
        const float x = values[i % 2][i / 2] * scale;
        total = i % 16 < 2 ? x : fold.join(total, x);
      }
    });
    const TensorRef& tensor = pooling_.target;
    with_storage<float>(tensor.storage, [&](auto tag) {
      using Element = Stored<decltype(tag)>;
#pragma unroll
      for (int window = 0; window < windows; ++window) {
        const int channels = planes.has(2 * window + 1) ? channels_ : 0;
        Element* const first = target_.take<Element>(tensor.d);
        store_packet_if(channels > 0, first, narrow<M, Element>(totals[window][0]));
        store_packet_if(channels > 1, first + tensor.c, narrow<M, Element>(totals[window][1]));
      }
    });
  }

 private:
  const Pooling& pooling_;
  ColumnTarget target_;
  int channels_;
};

/// A sum, max or min over the warp's channels. Each lane ends with one voxel in every other plane.
class ThinChannelFold {
 public:
  __device__ __forceinline__ ThinChannelFold(const ThinArguments& arguments, const ThinRows& rows,
                                             const ThinVoxels& voxels, int lead)
      : program_(arguments.program),
        target_(program_.reduced, rows.sample, rows.block, own_voxel(voxels), lead),
        lane_(lane()),
        channels_(rows.channels),
        exists_((voxels.mask >> (lane() / 4 % 4) & 1U) != 0),
        is_ragged_(arguments.tiling.out_channels % ThinTiling::block_channels != 0) {}

  /// Spoils the values.
  template <int Count>
  __device__ __forceinline__ void take(float (&values)[2][Count], ThinPlanes planes) {
    float(&folded)[Count] = values[0];
    with_fold<M>(program_.reducer, [&](auto fold) {
      if (is_ragged_) {
        update_in_place(values, [&](float x, int row) {
          return row < channels_ ? x : fold.template start<float>();
        });
      }
#pragma unroll
      for (int i = 0; i < Count; ++i) folded[i] = fold.join(values[0][i], values[1][i]);
      fold_quads<decltype(fold)>(folded, lane_);
    });
    with_storage<float>(program_.reduced.storage, [&](auto tag) {
      using Element = Stored<decltype(tag)>;
#pragma unroll
      for (int i = 0; i < Count; i += 8) {
        store_packet_if(exists_ && planes.has(i / 4 + lane_ / 16),
                        target_.take<Element>(2 * program_.reduced.d),
                        narrow<M, Element>(folded[i] * program_.scale.as<float>()));
      }
    });
  }

 private:
  __device__ __forceinline__ static Index3 own_voxel(const ThinVoxels& voxels) {
    const auto& [first, second] = voxels.pairs;
    const bool is_second = (lane() & 8) != 0;
    return {first.d + lane() / 16, is_second ? second.h : first.h,
            (is_second ? second.w : first.w) + lane() / 4 % 2};
  }

  const Program& program_;
  ColumnTarget target_;
  int lane_;
  int channels_;
  bool exists_;
  bool is_ragged_;
};

}  // namespace voxfuse::detail::cuda
