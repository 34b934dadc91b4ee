// How the host engines cut the output into slices. A box holds all phases of its cells, so the
// tail sees plain voxels.
#pragma once

#include <vector>

#include "engines/engine.hpp"
#include "host/routines.hpp"
#include "host/teams.hpp"

namespace voxfuse::detail::host {

/// A block of output channels is a part of one group, or some whole groups.
struct ChannelBlocks {
  int groups = 1;
  int group_channels = 1;
  int size = 1;

  [[nodiscard]] int per_group() const { return divide_up(group_channels, size); }
  [[nodiscard]] int whole_groups() const { return greater(size / group_channels, 1); }
  [[nodiscard]] int count() const { return divide_up(groups, whole_groups()) * per_group(); }
  [[nodiscard]] int first(int block) const {
    return block / per_group() * whole_groups() * group_channels + block % per_group() * size;
  }
  [[nodiscard]] int channels(int block) const {
    return (block + 1 < count() ? first(block + 1) : groups * group_channels) - first(block);
  }
  void assign(int number, VectorSlice& slice) const {
    slice.channel_block = number;
    slice.first_channel = first(number);
    slice.channels = channels(number);
  }
};

/// The room that slices of these extents take.
struct SliceRoom {
  SliceRoom(Index3 box, int channels, int lanes);

  std::int64_t pitch;
  std::int64_t value_floats;
  std::int64_t spare_floats;
  int lanes;

  [[nodiscard]] std::int64_t floats() const { return value_floats + spare_floats; }
  /// A slice with these extents, yet to be placed in the tensor.
  [[nodiscard]] VectorSlice take(ScratchCursor& scratch, Index3 extents) const;
};

/// The slice of one sample that lies in a box, yet to be given its channels.
VectorSlice slice_in(const Boxes& boxes, Index3 box, int sample, const SliceRoom& room,
                     ScratchCursor& scratch);

/// Adds what the tail stores and reads for `count` channels of a slice, from its `first` on.
void prefetch_tail(const Program& program, const VectorSlice& slice, int first, int count,
                   Prefetcher& prefetcher);

/// Sizes, in units, that cut an extent into nearly equal parts; none is above `most` but the least.
std::vector<int> even_sizes(int extent, int unit, int most);

/// The sizes worth trying for a block of channels.
std::vector<ChannelBlocks> channel_choices(const Problem& problem, int tile_rows, int most);

/// Lists vectors that cover `width` columns of each row, running on into the next row where that
/// is near. Row (plane, row) starts at `plane * plane_pitch + row * row_pitch`.
struct Cover {
  Cover(ScratchCursor& scratch, Index3 extents, int plane_pitch, int row_pitch, int lanes);

  /// At least `vectors`.
  static std::int64_t bound(Index3 extents, int row_pitch, int lanes);
  static std::int64_t floats(Index3 extents, int lanes);

  int* starts;
  int* row_starts;  ///< where each row begins when the vectors are put side by side
  int vectors = 0;
  bool aligns_rows = true;  ///< so that they lie as in a slice
};

}  // namespace voxfuse::detail::host
