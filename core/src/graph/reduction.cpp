#include "graph/reduction.hpp"

namespace voxfuse::detail {

PerAxis<WindowAxis> window_of(const Span& span, const PerAxis<int>& extents) {
  PerAxis<WindowAxis> window;
  for (int axis = 0; axis < axis_count; ++axis) {
    const int extent = extents[axis];
    const int group = axis == span.group_axis ? span.group_size : 1;
    window[axis] = span.over[axis] ? WindowAxis{extent, 1, extent, 1, 0, 1}
                                   : WindowAxis{extent, extent / group, group, group, 0, group};
  }
  return window;
}

std::vector<int> Span::axes_in(const PerAxis<int>& extents) const {
  std::vector<int> axes;
  for (int axis = 0; axis < axis_count; ++axis) {
    if ((over[axis] || axis == group_axis) && extents[axis] != 1) axes.push_back(axis);
  }
  return axes;
}

bool Span::takes_all_voxels(const PerAxis<int>& extents) const {
  for (int axis = d_axis; axis < axis_count; ++axis) {
    if (extents[axis] != 1 && !over[axis]) return false;
  }
  return voxels_of(extents).volume() > 1;
}

}  // namespace voxfuse::detail
