#include "sweeps/volume_axes.hpp"

#include <algorithm>

#include "tensor/lifting.hpp"

namespace voxfuse::detail {
namespace {

/// The last axes, but never those of samples and channels.
VolumeAxes voxel_axes(const Shape& shape) {
  VolumeAxes axes{};
  for (int i = 0; i < 3; ++i) {
    const int position = static_cast<int>(shape.size()) - 3 + i;
    axes[i] = position >= d_axis ? position : no_axis;
  }
  return axes;
}

void adopt_axis(VolumeAxes& axes, int name, int position) {
  if (axes[name] == no_axis && std::ranges::count(axes, position) == 0) axes[name] = position;
}

/// Where a source's axis ends up in the node's value.
int moved_axis(const Node& node, const Shape& source, int position) {
  if (node.kind().moved_axis) return node.kind().moved_axis(node, source, position);
  return position + static_cast<int>(node.shape.size() - source.size());
}

}  // namespace

std::vector<VolumeAxes> volume_axes_of(const Nodes& nodes) {
  std::vector<VolumeAxes> all;
  for (const Node& node : nodes) {
    VolumeAxes axes = node.is<InputPort>() ? voxel_axes(node.shape) : no_volume;
    for (const int source : node.sources) {
      for (int name = 0; name < 3; ++name) {
        if (all[source][name] != no_axis)
          adopt_axis(axes, name, moved_axis(node, nodes[source].shape, all[source][name]));
      }
    }
    // An axis that had shrunk to one element can grow again.
    if (node.kind().makes_voxels) {
      for (int name = 0; name < 3; ++name) {
        const int position = voxel_axes(node.shape)[name];
        if (position != no_axis && nodes[node.sources[0]].shape[position] == 1)
          adopt_axis(axes, name, position);
      }
    }
    for (int& position : axes) {
      if (position != no_axis && node.shape[position] == 1) position = no_axis;
    }
    all.push_back(axes);
  }
  return all;
}

}  // namespace voxfuse::detail
