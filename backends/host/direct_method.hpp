// Computes one slice as a matrix product over (input channel, tap) terms, a few staged channels at
// a time. Its scratch:
//
//   staged  [channel][...]             see staged_tile.hpp
//   sums    [phase][channel][column]   unless they can go straight to the slice
#pragma once

#include <cstddef>
#include <vector>

#include "host/direct_tiling.hpp"

namespace voxfuse::detail::host {

class DirectMethod {
 public:
  DirectMethod(const Geometry& geometry, const Routines& routines, DirectTiling tiling);

  [[nodiscard]] const DirectTiling& tiling() const { return tiling_; }
  [[nodiscard]] std::size_t weight_count() const;
  /// Writes one block of channels as T, in its place among as many as `weight_count` says.
  template <class T, class Given>
  void pack(int block, const Given* weights, std::byte* target) const;
  /// Computes a slice, and returns where its sums are unless they are in the slice. Meanwhile it
  /// prefetches for the `program`, and the first stage of the `next` slice if there is one.
  [[nodiscard]] PhaseSums compute(const Loader& input, const float* weights, const Program& program,
                                  const VectorSlice& slice, const VectorSlice* next,
                                  ScratchCursor scratch) const;
  /// The same in double, always into the slice, and with no prefetches.
  void compute(const Loader& input, const double* weights, const Slice<double>& slice,
               ScratchCursor scratch) const;

 private:
  /// One phase of some staged channels, for the rows of one group.
  struct Share {
    int group;
    int first_row;  ///< in the slice
    int rows;
    int first_input;  ///< in the group
    int inputs;
    int first_staged;
    int phase;
  };

  template <class Stage, class Multiply>
  void for_each_share(int first_channel, int channels, const Stage& stage,
                      const Multiply& multiply) const;
  /// `staged` and `sums` are those of the whole slice, and `weights` the share's own.
  template <class T>
  ProductOf<T> product_of(const Share& share, const T* staged, std::int64_t channel_pitch,
                          const Cover& cover, const T* weights, T* sums, int pitch,
                          int phase_pitch) const;

  Geometry geometry_;
  const Routines& routines_;
  DirectTiling tiling_;
  std::vector<Phase> phases_;
  std::vector<std::vector<int>> term_offsets_;  ///< of each phase, as [staged channel][tap]
  std::int64_t row_weights_ = 0;                ///< of one output channel
};

}  // namespace voxfuse::detail::host
