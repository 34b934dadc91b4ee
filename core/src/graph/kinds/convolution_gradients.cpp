// The input's gradient is a forward pass of the other operator, with the same weight.
#include <algorithm>

#include "graph/crop.hpp"
#include "graph/geometry.hpp"
#include "graph/kinds/resampling.hpp"
#include "graph/kinds/sliding.hpp"
#include "graph/reverse.hpp"
#include "tensor/lifting.hpp"

namespace voxfuse::detail {
namespace {

/// Of the layer's whole result, `extents` from `start` on.
Term transposed_convolution(const Term& dy, const Conv3d& layer, const Triple& start,
                            const Shape& extents) {
  ConvTranspose3d other{.weight = layer.weight,
                        .stride = layer.stride,
                        .padding = start,
                        .groups = layer.groups,
                        .dilation = layer.dilation};
  Triple cropped = 0;
  for (std::size_t axis = 0; axis < 3; ++axis) {
    const std::int64_t whole = sliding_of(layer, axis).extent_of(lifted(dy.shape())[d_axis + axis]);
    const std::int64_t excess = whole - start[axis] - lifted(extents)[d_axis + axis];
    entry_of(excess > 0 ? cropped : other.output_padding, axis) = std::abs(excess);
  }
  other.padding_end = cropped;
  return {dy.graph(), dy.graph().convolve(dy.value(), other)};
}

/// If the outputs are periodic too, their gradient is padded. So a block needs only its halo.
std::optional<Term> periodic_gradient(const Term& dy, const Conv3d& layer, const Shape& input) {
  Pad pad{filled_shape(axis_count, 0), filled_shape(axis_count, 0), PaddingMode::circular};
  Triple start = 0;
  for (std::size_t axis = 0; axis < 3; ++axis) {
    const auto [span, stride, padding] = sliding_of(layer, axis);
    if (lifted(dy.shape())[d_axis + axis] * stride != lifted(input)[d_axis + axis])
      return std::nullopt;
    pad.before[d_axis + axis] = std::max<std::int64_t>(span - 1 - padding, 0) / stride;
    pad.after[d_axis + axis] = divide_up(padding, stride);
    entry_of(start, axis) = padding + pad.before[d_axis + axis] * stride;
  }
  pad.before = lowered(pad.before, input.size());
  pad.after = lowered(pad.after, input.size());
  return transposed_convolution({dy.graph(), dy.graph().pad(dy.value(), pad)}, layer, start, input);
}

Term input_gradient(const Term& dy, const Conv3d& layer, const Shape& input) {
  if (layer.padding_mode == PaddingMode::zeros)
    return transposed_convolution(dy, layer, layer.padding, input);
  if (layer.padding_mode == PaddingMode::circular) {
    if (const std::optional<Term> gradient = periodic_gradient(dy, layer, input)) return *gradient;
  }
  const auto widths = [&](const Triple& along) {
    return lowered({0, 0, along.d, along.h, along.w}, input.size());
  };
  const Pad pad{widths(layer.padding), widths(layer.padding_end.value_or(layer.padding)),
                layer.padding_mode};
  Node padded{pad, {}, input};
  for (std::size_t axis = 0; axis < input.size(); ++axis)
    padded.shape[axis] += pad.before[axis] + pad.after[axis];
  return resampled_back(transposed_convolution(dy, layer, 0, padded.shape), padded, input);
}

Term input_gradient(const Term& dy, const ConvTranspose3d& layer, const Shape& input) {
  Triple end = layer.padding_end.value_or(layer.padding);
  for (std::size_t axis = 0; axis < 3; ++axis)
    entry_of(end, axis) = std::max<std::int64_t>(end[axis] - layer.output_padding[axis], 0);
  const Conv3d other{.weight = layer.weight,
                     .stride = layer.stride,
                     .padding = layer.padding,
                     .padding_end = end,
                     .dilation = layer.dilation,
                     .groups = layer.groups};
  // An output_padding of a whole stride makes room for more.
  const Term more(dy.graph(), dy.graph().convolve(dy.value(), other));
  return {dy.graph(), add_box(dy.nodes(), more.index(), all_of(input))};
}

/// Whether it joins parts that take longer to copy than `dy` does to read for each.
bool has_wide_parts(const Node& node, const Term& dy) {
  const auto* const concat = node.as<Concat>();
  return concat && concat->axis == c_axis && std::ranges::all_of(node.sources, [&](int part) {
           return 2 * dy.nodes()[part].shape.elements() >= dy.shape().elements();
         });
}

template <class Layer>
Term weight_gradient(const Term& dy, const Term& x, const Layer& layer, bool is_copy) {
  const std::size_t axis = std::is_same_v<Layer, Conv3d> ? c_axis : n_axis;  // of x's channels
  Shape shape = layer.weight.shape();
  if (layer.groups == 1) shape[axis] = x.shape()[c_axis];
  if (const Node node = x.nodes()[x.index()];
      is_copy && layer.groups == 1 && has_wide_parts(node, dy)) {
    std::vector<Graph::Value> parts;
    parts.reserve(node.sources.size());
    for (const int part : node.sources)
      parts.push_back(weight_gradient(dy, {x.graph(), part}, layer, is_copy).value());
    const Term whole(x.graph(), x.graph().concat(parts, static_cast<int>(axis)));
    x.nodes()[whole.index()].stays_wide = true;
    return whole;
  }
  Correlation how{{shape[d_axis], shape[h_axis], shape[w_axis]},
                  layer.stride,
                  layer.padding,
                  layer.dilation,
                  layer.groups};
  std::vector sources{x.index(), dy.index()};
  if constexpr (std::is_same_v<Layer, Conv3d>) {
    how.padding_mode = layer.padding_mode;
    std::swap(sources[0], sources[1]);
  }
  const int node = add_node(x.nodes(), how, sources, shape);
  x.nodes()[node].stays_wide = true;
  return {x.graph(), node};
}

}  // namespace

void convolution_backward(Reverse& back) {
  const Term dy = back.gradient();
  const auto differentiate = [&](const auto& layer) {
    if (back.wants(layer.bias)) {
      Shape by_channel = filled_shape(dy.shape().size(), 1);
      by_channel[c_axis] = dy.shape()[c_axis];
      back.give(layer.bias, back.summed(by_channel, dy));
    }
    if (back.wants(layer.weight))
      back.give(layer.weight,
                weight_gradient(dy, back.source(), layer, back.computes_source_again()));
    if (back.wants(0)) back.give(0, input_gradient(dy, layer, back.source_shape()));
  };
  std::visit(differentiate, back.node().get<Convolution>());
}

}  // namespace voxfuse::detail
