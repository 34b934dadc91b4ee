#include "distributed/ownership.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <utility>
#include <voxfuse/error.hpp>

#include "common/text.hpp"

namespace voxfuse::detail {
namespace {

constexpr std::size_t volume_rank = 3;
using RankGrid = std::array<std::int64_t, volume_rank>;

/// Rounds up, so that a strided window goes to the block in which it starts.
std::int64_t scaled_edge(std::int64_t edge, std::int64_t from, std::int64_t to) {
  return (edge * to + from - 1) / from;
}

RankGrid grid_of_least_surface(const Shape& volume, std::int64_t ranks) {
  RankGrid best{};
  std::pair<std::int64_t, double> least{std::numeric_limits<std::int64_t>::max(), 0};
  for (std::int64_t d = ranks; d > 0; --d) {
    if (ranks % d != 0) continue;
    for (std::int64_t h = ranks / d; h > 0; --h) {
      if (ranks / d % h != 0) continue;
      const RankGrid grid{d, h, ranks / d / h};
      std::int64_t busy = 1;
      double surface = 0;
      for (std::size_t axis = 0; axis < volume_rank; ++axis) {
        const std::int64_t count = std::min(grid[axis], volume[axis]);
        const std::int64_t face = volume.elements() / volume[axis];
        busy *= count;
        surface += static_cast<double>(count - 1) * static_cast<double>(face);
      }
      if (std::pair(ranks - busy, surface) >= least) continue;
      least = {ranks - busy, surface};
      best = grid;
    }
  }
  return best;
}

std::string block_text(const std::vector<Box>& blocks, std::size_t rank) {
  return text("rank ", rank, " has ", blocks[rank].extents, " voxels from ", blocks[rank].start);
}

void check_blocks_tile(const std::vector<Box>& blocks, const Shape& volume) {
  std::int64_t voxels = 0;
  for (std::size_t rank = 0; rank < blocks.size(); ++rank) {
    const Box& block = blocks[rank];
    if (block.start.size() != volume_rank || block.extents.size() != volume_rank) {
      throw Error("block", text(block_text(blocks, rank), "; both lists must be (d, h, w)"));
    }
    for (std::size_t axis = 0; axis < volume_rank; ++axis) {
      if (block.start[axis] < 0 || block.extents[axis] < 0 ||
          block.extents[axis] > volume[axis] - block.start[axis]) {
        throw Error("block", text(block_text(blocks, rank), ", which is not within the volume of ",
                                  volume, " that the graph has"));
      }
    }
    for (std::size_t other = 0; other < rank; ++other) {
      if (is_empty(overlap(block, blocks[other]))) continue;
      throw Error("block", text(block_text(blocks, other), " and ", block_text(blocks, rank),
                                "; they overlap, and must be given without ghost cells"));
    }
    voxels += block.extents.elements();
  }
  if (voxels != volume.elements()) {
    throw Error("block", text("the ranks leave gaps: they have ", voxels, " of the ",
                              volume.elements(), " voxels in the graph's volume of ", volume));
  }
}

}  // namespace

Shape volume_of(const Nodes& nodes, const std::vector<VolumeAxes>& axes) {
  Shape largest{1, 1, 1};
  for (std::size_t index = 0; index < nodes.size(); ++index) {
    const auto* const input = nodes[index].as<InputPort>();
    if (input == nullptr || !input->sets_volume) continue;
    Shape volume;
    for (const int axis : axes[index])
      volume.push_back(axis == no_axis ? 1 : nodes[index].shape[axis]);
    if (volume.elements() > largest.elements()) largest = volume;
  }
  return largest;
}

std::vector<Box> even_blocks(const Shape& volume, int ranks) {
  const RankGrid grid = grid_of_least_surface(volume, ranks);
  std::vector<Box> blocks(ranks, all_of(volume));
  for (int rank = 0; rank < ranks; ++rank) {
    std::int64_t rest = rank;
    for (std::size_t axis = volume_rank; axis-- > 0; rest /= grid[axis]) {
      const std::int64_t place = rest % grid[axis];
      set_range(blocks[rank], axis,
                {scaled_edge(place, grid[axis], volume[axis]),
                 scaled_edge(place + 1, grid[axis], volume[axis])});
    }
  }
  return blocks;
}

Ownership::Ownership(const Nodes& nodes, const std::vector<VolumeAxes>& axes,
                     std::vector<Box> blocks)
    : nodes_(&nodes), axes_(&axes), volume_(volume_of(nodes, axes)), blocks_(std::move(blocks)) {
  check_blocks_tile(blocks_, volume_);
}

Box Ownership::box(int node, int rank) const {
  const Shape& shape = (*nodes_)[node].shape;
  const VolumeAxes& axes = (*axes_)[node];
  Box owned = all_of(shape);
  bool has_none = false;
  for (std::size_t along = 0; along < volume_rank; ++along) {
    // An axis that the value lacks counts as one element, which goes to the first block along it.
    const std::int64_t extent = axes[along] == no_axis ? 1 : shape[axes[along]];
    const Range block = range_of(blocks_[rank], along);
    const Range range{scaled_edge(block.begin, volume_[along], extent),
                      scaled_edge(block.end, volume_[along], extent)};
    if (axes[along] == no_axis) {
      has_none = has_none || range.size() == 0;
    } else {
      set_range(owned, axes[along], range);
    }
  }
  for (const int axis : axes) {
    if (has_none && axis != no_axis) owned.extents[axis] = 0;
  }
  return owned;
}

std::vector<Part> Ownership::parts(const std::vector<int>& targets, int rank) const {
  std::vector<Part> found;
  for (const int target : targets) {
    const Node& node = (*nodes_)[target];
    const Box owned = box(node.is<Summary>() ? node.sources[0] : target, rank);
    if (!is_empty(owned)) found.push_back({target, owned});
  }
  return found;
}

std::vector<Transfer> Ownership::transfers_from(int owner, const Part& read) const {
  const Box owned = box(read.node, owner);
  if (is_empty(owned)) return {};
  std::vector<Transfer> found;
  for (const auto& [in_tensor, in_box] : wrapped_pieces((*nodes_)[read.node].shape, read.box)) {
    const Box source = overlap(in_tensor, owned);
    if (is_empty(source)) continue;
    Box& target = found.emplace_back(Transfer{owner, source, source}).target;
    for (std::size_t axis = 0; axis < target.start.size(); ++axis)
      target.start[axis] += read.box.start[axis] + in_box.start[axis] - in_tensor.start[axis];
  }
  return found;
}

std::vector<Transfer> Ownership::transfers_to(int reader, const Part& read) const {
  if (is_replicated(read.node)) return transfers_from(reader, read);
  std::vector<Transfer> found;
  for (int owner = 0; owner < std::ssize(blocks_); ++owner) {
    const std::vector<Transfer> more = transfers_from(owner, read);
    found.insert(found.end(), more.begin(), more.end());
  }
  return found;
}

}  // namespace voxfuse::detail
