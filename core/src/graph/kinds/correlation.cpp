// The gradient of a convolution's weight. Only the rule of a convolution adds it.
#include <algorithm>

#include "common/text.hpp"
#include "graph/geometry.hpp"
#include "graph/kinds/sliding.hpp"
#include "tensor/layout.hpp"
#include "tensor/lifting.hpp"

namespace voxfuse::detail {
namespace {

Sliding sliding_along(const Correlation& how, std::size_t axis) {
  return {how.dilation[axis] * (how.kernel[axis] - 1) + 1, how.stride[axis], how.padding[axis]};
}

std::string correlation_settings(const Node& node) {
  const Correlation& how = node.get<Correlation>();
  return text(how.stride, how.padding, how.dilation, static_cast<int>(how.padding_mode));
}

}  // namespace

const NodeKind correlation_kind{
    .name = "correlate",
    .lower = [](const Node& node, const Shape&) { return Lowered(node.get<Correlation>()); },
    .layout = [](const Node& node, ElementType type) { return row_major(type, node.shape); },
    .moved_axis = [](const Node&, const Shape&, int) { return -1; },
    .settings = correlation_settings};

Pad take_padding(Correlation& how, const Shape& outputs, const Shape& inputs) {
  Pad pad{filled_shape(inputs.size(), 0), filled_shape(inputs.size(), 0), how.padding_mode};
  for_voxel_axes(inputs, [&](std::size_t position, std::size_t axis) {
    const Range reach = sliding_along(how, axis).reach({0, outputs[position]});
    pad.before[position] = -reach.begin;
    pad.after[position] = std::max<std::int64_t>(reach.end - inputs[position], 0);
  });
  how.padding = 0;
  how.padding_mode = PaddingMode::zeros;
  return pad;
}

Box correlated_box(const Correlation& how, const Box& outputs, const Shape& inputs) {
  Box box = all_of(inputs);
  set_range(box, n_axis, range_of(outputs, n_axis));
  for_voxel_axes(inputs, [&](std::size_t position, std::size_t axis) {
    set_range(box, position, sliding_along(how, axis).reach(range_of(outputs, position)));
  });
  return box;
}

Geometry geometry_of(const Correlation& how, const Shape& outputs, const Shape& inputs) {
  const auto whole = [](std::int64_t number) { return static_cast<int>(number); };
  Geometry geometry{.samples = whole(inputs[n_axis]),
                    .groups = whole(how.groups),
                    .in_channels = whole(inputs[c_axis] / how.groups),
                    .out_channels = whole(outputs[c_axis] / how.groups),
                    .padding_mode = how.padding_mode};
  for (std::size_t axis = 0; axis < geometry.axes.size(); ++axis) {
    geometry.axes[axis] = {whole(lifted(inputs)[d_axis + axis]),
                           whole(lifted(outputs)[d_axis + axis]),
                           whole(how.kernel[axis]),
                           whole(how.stride[axis]),
                           whole(how.padding[axis]),
                           whole(how.dilation[axis])};
  }
  return geometry;
}

}  // namespace voxfuse::detail
