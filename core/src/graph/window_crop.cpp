// Convolutions and pools on a part of their source. A crop keeps just the padding that it reaches.
#include <algorithm>

#include "graph/node_crop.hpp"
#include "tensor/lifting.hpp"

namespace voxfuse::detail {
namespace {

std::int64_t& entry_of(Triple& triple, std::size_t axis) {
  return axis == 0 ? triple.d : (axis == 1 ? triple.h : triple.w);
}

/// Calls `body(position, entry of a Triple)` for each voxel axis along which the box is a part.
template <class Body>
void for_cut_axes(const Box& box, const Shape& shape, const Body& body) {
  for (std::size_t position = d_axis; position < shape.size(); ++position) {
    if (box.extents[position] < shape[position])
      body(position, position + axis_count - shape.size() - d_axis);
  }
}

struct Sliding {
  std::int64_t span;
  std::int64_t stride;
  std::int64_t padding;

  /// In the source, with its padding.
  [[nodiscard]] Range reach(const Range& outputs) const {
    return {outputs.begin * stride - padding, (outputs.end - 1) * stride - padding + span};
  }
};

Range within(const Range& range, std::int64_t extent) {
  return {std::max<std::int64_t>(range.begin, 0), std::min(range.end, extent)};
}

template <class Layer>
Sliding sliding_of(const Layer& layer, std::size_t axis) {
  return {layer.dilation[axis] * (layer.weight.shape()[d_axis + axis] - 1) + 1, layer.stride[axis],
          layer.padding[axis]};
}

void crop_axis(NodeCrop& crop, Conv3d& layer, Triple& padding_end, std::size_t position,
               std::size_t axis, std::int64_t outputs, bool may_wrap) {
  const std::int64_t extent = crop.needs[0].extents[position];
  const Sliding sliding = sliding_of(layer, axis);
  const PaddingMode mode = layer.padding_mode;
  Range computed = range_of(crop.box, position);
  // A crop that lies in the padding, or has too little to reflect, must grow.
  for (std::int64_t growth = 1; computed.size() < outputs; growth *= 2) {
    const Range reach = sliding.reach(computed);
    const Range read = mode == PaddingMode::circular && may_wrap ? reach : within(reach, extent);
    const std::int64_t before = read.begin - reach.begin;
    const std::int64_t after = reach.end - read.end;
    const std::int64_t widest = std::max(before, after);
    if (read.size() > (mode == PaddingMode::reflect ? widest : 0) &&
        (mode != PaddingMode::circular || widest == 0)) {
      set_range(crop.needs[0], position, read);
      entry_of(layer.padding, axis) = before;
      entry_of(padding_end, axis) = after;
      break;
    }
    computed = within({computed.begin - growth, computed.end + growth}, outputs);
  }
  set_range(crop.box, position, computed);
}

void crop_axis(NodeCrop& crop, ConvTranspose3d& layer, Triple& padding_end, std::size_t position,
               std::size_t axis, std::int64_t /*outputs*/, bool /*may_wrap*/) {
  const std::int64_t last_input = crop.needs[0].extents[position] - 1;
  const auto [span, stride, padding] = sliding_of(layer, axis);
  const std::int64_t begin = crop.box.start[position] + padding;
  const std::int64_t end = begin + crop.box.extents[position];
  const std::int64_t first_reaching =
      divide_up(std::max<std::int64_t>(begin - span + 1, 0), stride);
  // A stride over the kernel's span leaves gaps, which belong to the input before them.
  const std::int64_t first = std::min({first_reaching, begin / stride, last_input});
  const std::int64_t last = std::min((end - 1) / stride, last_input);
  const std::int64_t excess = last * stride + span - end;
  set_range(crop.needs[0], position, {first, last + 1});
  entry_of(layer.padding, axis) = begin - first * stride;
  entry_of(padding_end, axis) = std::max<std::int64_t>(excess, 0);
  entry_of(layer.output_padding, axis) = std::max<std::int64_t>(-excess, 0);
}

void add_traits(NodeCrop& crop, const Triple& padding, const Triple& padding_end) {
  for (std::size_t axis = 0; axis < 3; ++axis)
    crop.traits.insert(crop.traits.end(), {padding[axis], padding_end[axis]});
}

}  // namespace

void crop_convolution(NodeCrop& crop, const Shape& shape, bool may_wrap) {
  set_range(crop.needs[0], n_axis, range_of(crop.box, n_axis));
  set_range(crop.box, c_axis, {0, shape[c_axis]});
  const auto narrow_layer = [&](auto& layer) {
    Triple padding_end = layer.padding_end.value_or(layer.padding);
    for_cut_axes(crop.box, shape, [&](std::size_t position, std::size_t axis) {
      crop_axis(crop, layer, padding_end, position, axis, shape[position], may_wrap);
    });
    layer.padding_end = padding_end;
    add_traits(crop, layer.padding, padding_end);
  };
  std::visit(narrow_layer, std::get<Convolution>(crop.work));
}

void crop_pool(NodeCrop& crop, const Shape& shape) {
  for (const int axis : {n_axis, c_axis}) set_range(crop.needs[0], axis, range_of(crop.box, axis));
  Step& step = std::get<Step>(crop.work);
  PoolOptions& pool = step.pool;
  Triple padding_end = pool.padding_end.value_or(pool.padding);
  for_cut_axes(crop.box, shape, [&](std::size_t position, std::size_t axis) {
    const Sliding sliding{step.kernel_size[axis], pool.stride.value_or(step.kernel_size)[axis],
                          pool.padding[axis]};
    const Range reach = sliding.reach(range_of(crop.box, position));
    const Range read = within(reach, crop.needs[0].extents[position]);
    set_range(crop.needs[0], position, read);
    entry_of(pool.padding, axis) = read.begin - reach.begin;
    // With `ceil_mode`, the last window may pass the padding too.
    entry_of(padding_end, axis) = std::min(reach.end - read.end, padding_end[axis]);
  });
  pool.padding_end = padding_end;
  add_traits(crop, pool.padding, padding_end);
}

}  // namespace voxfuse::detail
