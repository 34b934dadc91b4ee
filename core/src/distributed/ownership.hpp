// Shares out each value of a graph among the ranks, after their blocks of the inputs' volume.
#pragma once

#include <vector>

#include <voxfuse/detail/boxes.hpp>
#include "graph/crop.hpp"
#include "sweeps/volume_axes.hpp"

namespace voxfuse::detail {

/// The (d, h, w) of the input with the most voxels, with 1 for an axis that it lacks.
Shape volume_of(const Nodes& nodes, const std::vector<VolumeAxes>& axes);

/// One block for each rank, from the grid with the least surface. Of equal grids, it takes the one
/// that cuts d most, and then h. Blocks are empty only if no grid avoids that.
std::vector<Box> even_blocks(const Shape& volume, int ranks);

/// The two boxes have the same extents. They lie apart by whole periods where a read wraps around.
struct Transfer {
  int rank;    ///< that owns `source`
  Box source;  ///< within the value
  Box target;  ///< within the box that is read
};

class Ownership {
 public:
  /// `blocks` has the (d, h, w) box of each rank. Throws unless they hold each voxel once.
  /// Keeps references to the nodes and their axes.
  Ownership(const Nodes& nodes, const std::vector<VolumeAxes>& axes, std::vector<Box> blocks);

  /// A value with no volume axes. Every rank has all of it.
  [[nodiscard]] bool is_replicated(int node) const { return (*axes_)[node] == no_volume; }
  /// The boxes of any other value hold each element once. Their edges are those of the blocks,
  /// scaled to the value's extents, so some may be empty.
  [[nodiscard]] Box box(int node, int rank) const;
  /// What that rank computes of a sweep's targets, without the empty parts. If it is replicated,
  /// every rank computes all of a `Summary`'s source, and they must not be joined.
  [[nodiscard]] std::vector<Part> parts(const std::vector<int>& targets, int rank) const;

  /// What `owner` has of a read. The reader and the owner get the same list.
  [[nodiscard]] std::vector<Transfer> transfers_from(int owner, const Part& read) const;
  /// All of a read, by rising rank, with the reader's own parts.
  [[nodiscard]] std::vector<Transfer> transfers_to(int reader, const Part& read) const;

 private:
  const Nodes* nodes_;
  const std::vector<VolumeAxes>* axes_;
  Shape volume_;
  std::vector<Box> blocks_;
};

}  // namespace voxfuse::detail
