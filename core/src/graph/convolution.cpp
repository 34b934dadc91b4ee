// Checks a convolution's arguments by PyTorch's rules.
#include <algorithm>
#include <voxfuse/error.hpp>

#include "common/text.hpp"
#include "graph/geometry.hpp"
#include "tensor/layout.hpp"

namespace voxfuse {
namespace detail {
namespace {

/// The arguments of either operator.
struct Layer {
  bool transposed;
  Tensor weight;
  Tensor bias;
  Triple stride;
  Triple padding;
  std::optional<Triple> padding_end;
  Triple output_padding;
  Triple dilation;
  std::int64_t groups;
  PaddingMode padding_mode;

  [[nodiscard]] Triple end() const { return padding_end.value_or(padding); }
  [[nodiscard]] std::string padding_text() const {
    return padding_end ? text(padding, " with padding_end ", *padding_end) : to_string(padding);
  }
};

Layer layer_of(const Convolution& convolution) {
  if (const auto* c = std::get_if<Conv3d>(&convolution)) {
    return {false,          c->weight, c->bias,     c->stride, c->padding,
            c->padding_end, 0,         c->dilation, c->groups, c->padding_mode};
  }
  const auto& t = std::get<ConvTranspose3d>(convolution);
  return {true,          t.weight,         t.bias,     t.stride, t.padding,
          t.padding_end, t.output_padding, t.dilation, t.groups, PaddingMode::zeros};
}

void check_range(const char* argument, const Triple& value, std::int64_t least) {
  if (std::min({value.d, value.h, value.w}) < least) {
    throw Error(argument, text("is ", value, "; each value must be at least ", least));
  }
  if (std::max({value.d, value.h, value.w}) > max_extent) {
    throw Error(argument, text("is ", value, "; each value must be at most ", max_extent));
  }
}

bool in_range(std::int64_t extent) { return extent >= 1 && extent <= max_extent; }

void check_weight_shape(const Layer& layer) {
  if (!layer.weight) throw Error("weight", "is missing");
  const Shape& weight = layer.weight.shape();
  if (weight.size() != 5) {
    throw Error("weight", text("has shape ", weight, "; it must have the axes ",
                               layer.transposed ? "(in channels, out channels / groups"
                                                : "(out channels, in channels / groups",
                               ", kd, kh, kw)"));
  }
  if (!std::all_of(weight.begin(), weight.end(), in_range)) {
    throw Error("weight", text("has shape ", weight, "; extents must be from 1 to ", max_extent));
  }
  // Engines count taps and steps of weights in an int.
  check_shape("weight", layer.weight.type(), weight);
  if (weight.elements() > max_extent) {
    const auto bytes = dense_bytes(weight, layer.weight.type());
    throw Error("weight", text("has shape ", weight, " and ", bytes, " bytes; the limit is ",
                               max_extent, " elements"));
  }
}

/// Returns the number of output channels.
std::int64_t check_channels(const Layer& layer, std::int64_t in_channels) {
  const Shape& weight = layer.weight.shape();
  const auto check_split = [&](std::int64_t channels, const char* side) {
    if (channels % layer.groups != 0) {
      throw Error("groups", text("is ", layer.groups, "; it must divide the ", channels, ' ', side,
                                 " channels"));
    }
  };
  check_split(in_channels, "input");
  if (!layer.transposed) check_split(weight[0], "output");
  const std::size_t axis = layer.transposed ? 0 : 1;
  const std::int64_t expected = layer.transposed ? in_channels : in_channels / layer.groups;
  if (weight[axis] != expected) {
    throw Error("weight",
                text("has shape ", weight, "; its axis ", axis, " must be ", expected, " for ",
                     in_channels, " input channels and groups = ", layer.groups));
  }
  const std::int64_t out_channels = layer.transposed ? weight[1] * layer.groups : weight[0];
  if (layer.bias && layer.bias.shape() != Shape{out_channels}) {
    throw Error("bias", text("has shape ", layer.bias.shape(), "; it must be (", out_channels,
                             "), one value per output channel"));
  }
  return out_channels;
}

constexpr std::array spatial_names{'d', 'h', 'w'};

std::int64_t kernel_span(const Layer& layer, std::size_t axis) {
  return layer.dilation[axis] * (layer.weight.shape()[2 + axis] - 1) + 1;
}

std::int64_t convolved_extent(const Layer& layer, std::size_t axis, std::int64_t input) {
  const char name = spatial_names[axis];
  const std::int64_t widest = std::max(layer.padding[axis], layer.end()[axis]);
  const bool reflects = layer.padding_mode == PaddingMode::reflect;
  if ((reflects && widest >= input) ||
      (layer.padding_mode == PaddingMode::circular && widest > input)) {
    throw Error(
        widest == layer.padding[axis] ? "padding" : "padding_end",
        text("is ", widest == layer.padding[axis] ? layer.padding : layer.end(), "; ",
             reflects ? "reflect padding must be less than" : "circular padding must be at most",
             " the input's extent, ", input, " along ", name));
  }
  const std::int64_t padded = input + layer.padding[axis] + layer.end()[axis];
  if (padded > max_extent) {
    throw Error("padding", text("is ", layer.padding_text(), "; the padded extent along ", name,
                                " must be at most ", max_extent));
  }
  if (layer.weight.shape()[2 + axis] > padded) {
    throw Error("weight", text("has shape ", layer.weight.shape(), "; its kernel must fit the ",
                               "padded input, whose extent along ", name, " is ", padded));
  }
  const std::int64_t span = kernel_span(layer, axis);
  if (span > padded) {
    throw Error("dilation", text("is ", layer.dilation, ", so the kernel spans ", span, " along ",
                                 name, "; it must fit the padded input's ", padded));
  }
  return (padded - span) / layer.stride[axis] + 1;
}

std::int64_t transposed_extent(const Layer& layer, std::size_t axis, std::int64_t input) {
  const char name = spatial_names[axis];
  if (layer.output_padding[axis] >= std::max(layer.stride[axis], layer.dilation[axis])) {
    throw Error("output_padding",
                text("is ", layer.output_padding, "; along ", name, " it must be less than the ",
                     "stride, ", layer.stride[axis], ", or the dilation, ", layer.dilation[axis]));
  }
  const std::int64_t span = kernel_span(layer, axis);
  const std::int64_t whole = (input - 1) * layer.stride[axis] + span + layer.output_padding[axis];
  if (whole > max_extent) {
    const bool by_dilation = span > whole / 2;
    throw Error(by_dilation ? "dilation" : "stride",
                text("is ", by_dilation ? layer.dilation : layer.stride, ", so the output spans ",
                     whole, " along ", name, "; the limit is ", max_extent));
  }
  const std::int64_t cropped = layer.padding[axis] + layer.end()[axis];
  if (cropped >= whole) {
    throw Error("padding", text("is ", layer.padding_text(), ", which crops ", cropped, " along ",
                                name, "; it must crop less than the output's ", whole));
  }
  return whole - cropped;
}

}  // namespace

void check_input_shape(const Shape& input) {
  if (input.size() != 4 && input.size() != 5) {
    throw Error("input", text("has shape ", input,
                              "; it must have the axes (n, c, d, h, w) or (c, d, h, w)"));
  }
  if (!std::all_of(input.end() - 4, input.end(), in_range) ||
      (input[0] != 0 && !in_range(input[0]))) {
    throw Error("input", text("has shape ", input, "; extents must be from 1 to ", max_extent,
                              ", and only the batch may be empty"));
  }
}

Geometry make_geometry(const Convolution& convolution, const Shape& input) {
  const Layer layer = layer_of(convolution);
  check_range("stride", layer.stride, 1);
  check_range("padding", layer.padding, 0);
  check_range("padding_end", layer.end(), 0);
  check_range("output_padding", layer.output_padding, 0);
  check_range("dilation", layer.dilation, 1);
  if (layer.groups < 1) throw Error("groups", text("is ", layer.groups, "; it must be at least 1"));
  check_input_shape(input);
  check_weight_shape(layer);

  const bool batched = input.size() == 5;
  const std::size_t channel_axis = batched ? 1 : 0;
  const std::int64_t out_channels = check_channels(layer, input[channel_axis]);
  Geometry geometry{.transposed = layer.transposed,
                    .batched = batched,
                    .samples = batched ? static_cast<int>(input[0]) : 1,
                    .groups = static_cast<int>(layer.groups),
                    .in_channels = static_cast<int>(input[channel_axis] / layer.groups),
                    .out_channels = static_cast<int>(out_channels / layer.groups),
                    .padding_mode = layer.padding_mode};
  for (std::size_t axis = 0; axis < 3; ++axis) {
    const std::int64_t extent = input[channel_axis + 1 + axis];
    const std::int64_t output = layer.transposed ? transposed_extent(layer, axis, extent)
                                                 : convolved_extent(layer, axis, extent);
    geometry.axes[axis] = {.input = static_cast<int>(extent),
                           .output = static_cast<int>(output),
                           .kernel = static_cast<int>(layer.weight.shape()[2 + axis]),
                           .stride = static_cast<int>(layer.stride[axis]),
                           .padding = static_cast<int>(layer.padding[axis]),
                           .dilation = static_cast<int>(layer.dilation[axis])};
  }
  check_shape("output", layer.weight.type(), geometry.output_shape());
  constexpr std::int64_t max_phases = 1 << 24;  // each has a list of taps on the host
  if (const std::int64_t phases = geometry.phase_counts().volume(); phases > max_phases) {
    throw Error("stride", text("is ", layer.stride, ", which puts ", phases,
                               " output voxels in the place of one; the limit is ", max_phases));
  }
  return geometry;
}

}  // namespace detail

Shape output_shape(const Convolution& convolution, const Shape& input) {
  return detail::make_geometry(convolution, input).output_shape();
}

}  // namespace voxfuse
