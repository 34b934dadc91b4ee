// Writes a piece to the program's store.
#pragma once

#include <cstdint>

#include "cuda/pipelined/piece.hpp"

namespace voxfuse::detail::cuda::pipelined {

template <int Units, int Voxels>
class PieceStore {
 public:
  using Values = typename Piece<Units, Voxels>::Values;

  __device__ __forceinline__ PieceStore(const Fixed& fixed, const Piece<Units, Voxels>& piece) {
    struct alignas(16) Two {
      char* targets[2];
    };
#pragma unroll
    for (int voxel = 0; voxel < Voxels; voxel += 2) {
      const Two two =
          read_now(reinterpret_cast<const Two&>(fixed.voxels.stores[piece.entry(voxel)]));
      targets_[voxel] = two.targets[0];
      targets_[voxel + 1] = two.targets[1];
    }
  }

  __device__ __forceinline__ void run(const Arguments& arguments, const Piece<Units, Voxels>& piece,
                                      const Values& values, int step, int duties) const {
    const auto by = [&]<int Group>() {
      if ((duties & stores_floats) != 0) return write<float, Group>(arguments, piece, values, step);
      if ((duties & stores_halves) != 0)
        return write<Float16, Group>(arguments, piece, values, step);
      write<BFloat16, Group>(arguments, piece, values, step);
    };
    if ((duties & stores_strands) != 0) return by.template operator()<strand_channels>();
    if ((duties & stores_elements) != 0) by.template operator()<1>();
  }

 private:
  /// An instruction stores `Group` channels.
  template <class Element, int Group>
  __device__ __forceinline__ void write(const Arguments& arguments,
                                        const Piece<Units, Voxels>& piece, const Values& values,
                                        int step) const {
    const std::int64_t in_step = stride_times(step, arguments.store_step_bytes);
#pragma unroll
    for (int row = 0; row < Units * strand_channels; row += Group) {
      const std::int64_t offset =
          piece.place(row / 4).store_offset + in_step + row % 4 * arguments.store_channel_bytes;
#pragma unroll
      for (int voxel = 0; voxel < Voxels; ++voxel) {
        const auto put = [&](const auto& stored) {
          store_packet_if(piece.has(row, voxel), targets_[voxel] + offset, stored);
        };
        if constexpr (Group == 1) {
          put(narrow<M, Element>(values[row][voxel]));
        } else {
          const float four[] = {values[row][voxel], values[row + 1][voxel], values[row + 2][voxel],
                                values[row + 3][voxel]};
          put(Packet<Element, 4>::template pack<M>(four));
        }
      }
    }
  }

  char* targets_[Voxels];  ///< in the item's first step
};

}  // namespace voxfuse::detail::cuda::pipelined
