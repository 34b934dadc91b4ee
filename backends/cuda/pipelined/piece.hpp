// A thread's part of a *piece*, the first few units of its totals: of each unit one strand, in two
// voxels of each patch.
#pragma once

#include <cstdint>

#include "cuda/pipelined/arguments.hpp"
#include "cuda/ptx/gathers.hpp"

namespace voxfuse::detail::cuda::pipelined {

/// A cell of a tile in one word.
__device__ __forceinline__ std::uint32_t packed_cell(Index3 cell) {
  return cell.d << 24 | cell.h << 12 | cell.w;
}

/// Which values a piece has, and where they belong.
template <int Units, int Voxels>
class Piece {
 public:
  static constexpr int rows = Units * strand_channels;
  /// In the `VoxelTable`, a quad has so many entries.
  static constexpr int entries = Voxels < 4 ? 4 : Voxels;
  using Values = float[rows][Voxels];

  __device__ __forceinline__ Piece(const Fixed& fixed, int thread, int first_unit)
      : fixed_(&fixed), thread_(thread), first_strand_(first_unit * unit_strands + thread % 4) {
#pragma unroll
    for (int unit = 0; unit < Units; ++unit)
      places_[unit] = read_now(fixed.places[first_strand_ + unit * unit_strands]);
    const auto* const gaps = reinterpret_cast<const std::uint32_t*>(fixed.voxels.gaps + entry(0));
#pragma unroll
    for (int word = 0; word < entries / 4; ++word) gaps_[word] = read_now(gaps[word]);
  }

  [[nodiscard]] __device__ __forceinline__ bool has(int row, int voxel) const {
    const std::uint32_t own = ((no_channel - 1) | no_channel << row % 4) << voxel % 4 * 8;
    return (gaps_[voxel / 4] & places_[row / 4].gaps & own) == 0;
  }

  [[nodiscard]] __device__ __forceinline__ int entry(int voxel) const {
    return thread_ / 4 * entries + voxel;
  }
  [[nodiscard]] __device__ __forceinline__ const StrandPlace& place(int unit) const {
    return places_[unit];
  }
  [[nodiscard]] __device__ __forceinline__ int sample() const { return origin().sample; }
  [[nodiscard]] __device__ __forceinline__ Index3 phase(int unit) const {
    return fixed_->phases[first_strand_ + unit * unit_strands].offset;
  }

  /// Of the first phase. `step` counts from the item's first, and cells are `apart` voxels apart.
  [[nodiscard]] __device__ __forceinline__ Index3 voxel(int number, int step, Index3 apart) const {
    const auto cell = static_cast<int>(read_now(fixed_->voxels.cells[entry(number)]));
    const Index3 first = origin().voxel;
    return {first.d + (step + (cell >> 24)) * apart.d, first.h + (cell >> 12 & 0xfff) * apart.h,
            first.w + (cell & 0xfff) * apart.w};
  }

 private:
  [[nodiscard]] __device__ __forceinline__ const VoxelTable::Origin& origin() const {
    return fixed_->voxels.origins[thread_ / warp_size];
  }

  const Fixed* fixed_;
  int thread_;  ///< counts through both consumers
  int first_strand_;
  StrandPlace places_[Units];
  std::uint32_t gaps_[entries / 4];
};

}  // namespace voxfuse::detail::cuda::pipelined
