// A convolution or a transposed one, on a value of three to five axes.
#include <algorithm>
#include <numeric>
#include <utility>
#include <voxfuse/error.hpp>

#include "common/text.hpp"
#include "graph/geometry.hpp"
#include "graph/kinds/sliding.hpp"
#include "graph/reverse.hpp"
#include "tensor/lifting.hpp"

namespace voxfuse {
namespace detail {
namespace {

template <class Layer>
void lift_layer(Layer& layer, std::size_t rank) {
  if (layer.weight && layer.weight.shape().size() == rank) {
    layer.weight = TensorAccess::lifted(layer.weight, rank);
  }
  layer.stride = flattened(layer.stride, rank, 1);
  layer.dilation = flattened(layer.dilation, rank, 1);
  layer.padding = flattened(layer.padding, rank, 0);
  if (layer.padding_end) layer.padding_end = flattened(*layer.padding_end, rank, 0);
  if constexpr (std::is_same_v<Layer, ConvTranspose3d>) {
    layer.output_padding = flattened(layer.output_padding, rank, 0);
  }
}

/// The same layer with this padding too, if it can add it while it loads.
std::optional<Conv3d> with_padding(Conv3d layer, const Pad& pad, const Shape& unpadded) {
  const Shape before = lifted(pad.before, unpadded.size(), 0);
  const Shape after = lifted(pad.after, unpadded.size(), 0);
  const Triple begin = layer.padding;
  const Triple end = layer.padding_end.value_or(begin);
  const bool has_own = begin != Triple(0) || end != Triple(0);
  const bool are_zeros = pad.mode == PaddingMode::zeros && layer.padding_mode == pad.mode;
  if ((has_own && !are_zeros) || (pad.mode == PaddingMode::zeros && pad.value != 0)) return {};
  for (int axis = 0; axis < axis_count; ++axis) {
    const std::int64_t extent = lifted(unpadded)[axis];
    std::int64_t most = pad.mode == PaddingMode::reflect ? extent - 1 : max_extent;
    if (pad.mode == PaddingMode::circular) most = extent;
    if (std::max(before[axis], after[axis]) > (axis < d_axis ? 0 : most)) return {};
  }
  layer.padding = {begin.d + before[d_axis], begin.h + before[h_axis], begin.w + before[w_axis]};
  layer.padding_end = {end.d + after[d_axis], end.h + after[h_axis], end.w + after[w_axis]};
  layer.padding_mode = pad.mode;
  return layer;
}

int add_convolution(Nodes& nodes, int source, Convolution convolution) {
  const Shape input = nodes[source].shape;
  check_rank("input", input, 3, axis_count);
  std::visit([&](auto& layer) { lift_layer(layer, input.size()); }, convolution);
  const Shape five = output_shape(convolution, lifted(input));
  const Shape shape = lowered(five, input.size());
  if (lifted(shape) != five) {
    throw Error("weight", text("has shape ", weight_of(convolution).shape(),
                               "; its kernel must not add an axis to the input of shape ", input));
  }
  const auto* pad = nodes[source].as<Pad>();
  const auto* layer = std::get_if<Conv3d>(&convolution);
  if (pad && layer) {
    const int unpadded = nodes[source].sources[0];
    if (const auto merged = with_padding(*layer, *pad, nodes[unpadded].shape)) {
      return add_node(nodes, Convolution(*merged), {unpadded}, shape);
    }
  }
  return add_node(nodes, std::move(convolution), {source}, shape);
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

void crop_convolution(NodeCrop& crop, const Node& node, bool may_wrap) {
  const Shape& shape = node.shape;
  set_range(crop.needs[0], n_axis, range_of(crop.box, n_axis));
  set_range(crop.box, c_axis, {0, shape[c_axis]});
  const auto narrow_layer = [&](auto layer) {
    Triple padding_end = layer.padding_end.value_or(layer.padding);
    for_cut_axes(crop.box, shape, [&](std::size_t position, std::size_t axis) {
      crop_axis(crop, layer, padding_end, position, axis, shape[position], may_wrap);
    });
    layer.padding_end = padding_end;
    add_traits(crop, layer.padding, padding_end);
    crop.work = Convolution(std::move(layer));
  };
  std::visit(narrow_layer, node.get<Convolution>());
}

PaddingMode padding_mode_of(const Node& node) {
  const auto* layer = std::get_if<Conv3d>(node.as<Convolution>());
  return layer ? layer->padding_mode : PaddingMode::zeros;
}

std::string convolution_settings(const Node& node) {
  const auto text_of = [&](const auto& layer) {
    return text(layer.weight.shape(), layer.stride, layer.padding, layer.dilation,
                static_cast<int>(padding_mode_of(node)));
  };
  return text(node.get<Convolution>().index(), std::visit(text_of, node.get<Convolution>()));
}

}  // namespace

const NodeKind convolution_kind{
    .name = "convolve",
    .crop = crop_convolution,
    .moved_axis = [](const Node&, const Shape&, int axis) { return axis == c_axis ? -1 : axis; },
    .pads_circularly =
        [](const Node& node) { return padding_mode_of(node) == PaddingMode::circular; },
    .settings = convolution_settings,
    .backward = convolution_backward,
    .makes_voxels = true};

}  // namespace detail

Graph::Value Graph::convolve(const Value& x, const Convolution& convolution, const Tail& tail) {
  const std::size_t first = nodes_.size();
  const int layer = detail::add_convolution(nodes_, index_of("input", x), convolution);
  return value_at(end_call(nodes_, first, add_steps(nodes_, layer, tail, {{"conv", layer}})));
}

/// A convolution of one tap, with the last axis for its channels and the others for its voxels.
Graph::Value Graph::linear(const Value& x, const Tensor& weight, const Tensor& bias) {
  const std::size_t first = nodes_.size();
  int value = index_of("input", x);
  Shape shape = x.shape();
  detail::check_rank("input", shape, 1, detail::axis_count);
  const std::size_t last = shape.size() - 1;
  if (!weight) throw Error("weight", "is missing");
  if (weight.shape().size() != 2 || weight.shape()[1] != shape[last]) {
    throw Error("weight", detail::text("has shape ", weight.shape(), "; it must be (out, ",
                                       shape[last], ") for an input of shape ", shape));
  }
  if (shape.elements() == 0) {  // only a batch may be empty
    value = add_reshape(nodes_, value, {0, 1, shape[last]});
  } else if (shape.size() <= 2) {
    value = add_reshape(nodes_, value, {1, last == 0 ? 1 : shape[0], shape[last]});
  }
  std::vector<int> order(nodes_[value].shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::vector<int> back = order;
  std::rotate(order.begin() + 1, order.end() - 1, order.end());
  std::rotate(back.begin() + 1, back.begin() + 2, back.end());
  const Conv3d layer{.weight = detail::TensorAccess::lifted(weight, 2), .bias = bias};
  value = add_transpose(
      nodes_, detail::add_convolution(nodes_, add_transpose(nodes_, value, order), layer), back);
  shape[last] = weight.shape()[0];
  return value_at(detail::end_call(nodes_, first, add_reshape(nodes_, value, shape)));
}

}  // namespace voxfuse
