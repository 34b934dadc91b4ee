// Convolutions, pools, and the matrix products of a network's head.
#include <algorithm>

#include "onnx/algebra.hpp"
#include "onnx/call.hpp"
#include "onnx/movement.hpp"
#include "onnx/operator.hpp"

namespace voxfuse::io::detail::onnx {
namespace {

/// Each list has an entry for each spatial axis.
struct Window {
  Integers input;
  Integers kernel;
  Integers stride;
  Integers dilation;
  Integers before;
  Integers after;

  [[nodiscard]] std::int64_t reach(std::size_t axis) const {
    return product(kernel[axis] - 1, dilation[axis]) + 1;
  }

  /// An odd total has its larger half at the end for SAME_UPPER, and otherwise at the beginning.
  void share_padding(std::size_t axis, std::int64_t total, const std::string& auto_pad) {
    before[axis] = auto_pad == "SAME_UPPER" ? total / 2 : total - total / 2;
    after[axis] = total - before[axis];
  }
};

/// 1D and 2D are flat 3D.
Triple triple_of(Integers values, std::int64_t flat) {
  values.insert(values.begin(), 3 - values.size(), flat);
  return {values[0], values[1], values[2]};
}

Integers per_axis(const Call& call, const std::string& attribute, std::int64_t least,
                  std::size_t each = 1) {
  const std::size_t count = each * (call.shape().size() - 2);
  Integers values = call.has(attribute) ? call.numbers(attribute).wholes() : Integers(count, least);
  const auto in_range = [&](std::int64_t value) { return value >= least && value <= INT32_MAX; };
  if (values.size() != count || !std::all_of(values.begin(), values.end(), in_range)) {
    refuse("attribute " + attribute + " is " + listed(values) + "; it must be " +
           std::to_string(count) + " numbers from " + std::to_string(least));
  }
  return values;
}

/// `weight` is null for a pool.
Window read_window(const Call& call, const Constant* weight) {
  const Shape& shape = call.shape();
  if (shape.size() < 3 || shape.size() > 5) {
    refuse("its input has shape " + to_string(shape) + "; it must have 1 to 3 spatial axes");
  }
  if (weight == nullptr && !call.has("kernel_shape")) refuse("attribute kernel_shape is missing");
  Integers kernel = per_axis(call, "kernel_shape", 1);
  if (weight != nullptr) {
    const Shape& given = weight->shape();
    if (given.size() != shape.size() || weight->size() == 0 ||
        (call.has("kernel_shape") &&
         !std::equal(kernel.begin(), kernel.end(), given.begin() + 2))) {
      refuse("its weight's shape " + to_string(given) + " does not fit its input or kernel_shape");
    }
    kernel.assign(given.begin() + 2, given.end());
  }
  const Integers pads = per_axis(call, "pads", 0, 2);
  const auto middle = pads.begin() + static_cast<std::ptrdiff_t>(kernel.size());
  if (call.text("auto_pad", "NOTSET") != "NOTSET" && pads != Integers(pads.size(), 0)) {
    refuse("it has both pads and auto_pad");
  }
  return {Integers(shape.begin() + 2, shape.end()),
          kernel,
          per_axis(call, "strides", 1),
          per_axis(call, "dilations", 1),
          Integers(pads.begin(), middle),
          Integers(middle, pads.end())};
}

/// For a window that slides over its input.
Window sliding_window(const Call& call, const Constant* weight) {
  Window window = read_window(call, weight);
  const std::string auto_pad = call.text("auto_pad", "NOTSET");
  for (std::size_t axis = 0; auto_pad.starts_with("SAME") && axis < window.input.size(); ++axis) {
    const std::int64_t under_last = (window.input[axis] - 1) % window.stride[axis] + 1;
    window.share_padding(axis, std::max<std::int64_t>(window.reach(axis) - under_last, 0),
                         auto_pad);
  }
  return window;
}

/// Fills in what both kinds of convolution have.
template <class Layer>
void give_convolved(Call& call, const Window& window, Layer layer) {
  Builder& builder = call.builder;
  layer.weight = builder.tensor(call.constant(1));
  if (call.has_input(2)) layer.bias = builder.tensor(call.constant(2));
  layer.stride = triple_of(window.stride, 1);
  layer.dilation = triple_of(window.dilation, 1);
  layer.padding = triple_of(window.before, 0);
  if (window.after != window.before) layer.padding_end = triple_of(window.after, 0);
  layer.groups = call.integer("group", 1);
  call.give(builder.adopt(builder.graph().convolve(builder.settled(call.input(0)), layer)));
}

void translate_conv(Call& call) {
  give_convolved(call, sliding_window(call, &call.constant(1)), Conv3d{});
}

void translate_conv_transpose(Call& call) {
  Window window = read_window(call, &call.constant(1));
  Integers extra = per_axis(call, "output_padding", 0);
  const std::string auto_pad = call.text("auto_pad", "NOTSET");
  if (call.has("output_shape") || auto_pad.starts_with("SAME")) {
    const Integers given = per_axis(call, "output_shape", 1);
    for (std::size_t axis = 0; axis < extra.size(); ++axis) {
      const std::int64_t spread = product(window.input[axis], window.stride[axis]);
      const std::int64_t full = spread - window.stride[axis] + window.reach(axis) + extra[axis];
      const std::int64_t excess = full - (call.has("output_shape") ? given[axis] : spread);
      window.share_padding(axis, std::max<std::int64_t>(excess, 0), auto_pad);
      extra[axis] += std::max<std::int64_t>(-excess, 0);
    }
  }
  give_convolved(call, window, ConvTranspose3d{.output_padding = triple_of(extra, 0)});
}

template <Tail& (Tail::*Pool)(Triple, const PoolOptions&)>
void translate_pool(Call& call) {
  const Window window = sliding_window(call, nullptr);
  const PoolOptions options{
      .stride = triple_of(window.stride, 1),
      .padding = triple_of(window.before, 0),
      .padding_end = triple_of(window.after, 0),
      // With auto_pad, the extents are the same in both modes.
      .ceil_mode = call.integer("ceil_mode", 0) != 0 && call.text("auto_pad", "NOTSET") == "NOTSET",
      .count_include_pad = call.integer("count_include_pad", 0) != 0};
  Builder& builder = call.builder;
  call.give(builder.adopt(builder.graph().apply(
      builder.settled(call.input(0)), (Tail{}.*Pool)(triple_of(window.kernel, 1), options))));
}

/// Over the last axis. `weight` is (out, in).
Value linear(Builder& builder, const Value& x, const Constant& weight) {
  if (Shape shape = shape_of(x); shape.size() > most_step_axes) {
    const std::size_t last = shape.size() - 1;
    const Value rows = reshape(builder, x, few_axes_around(shape, last).shape);
    shape[last] = weight.shape()[0];
    return reshape(builder, linear(builder, rows, weight), shape);
  }
  const AxisList order = pending_order(x);
  if (order.size() < 3 || order.back() != 1) {
    return builder.adopt(builder.graph().linear(builder.settled(x), builder.tensor(weight)));
  }
  // The channels were moved to the end for it, and can stay where they are.
  const Conv3d pointwise{
      .weight = builder.tensor(weight.reshaped({weight.shape()[0], weight.shape()[1], 1, 1, 1}))};
  const Graph::Value source = builder.settled(transpose(builder, x, inverse(order)));
  return transpose(builder, builder.adopt(builder.graph().convolve(source, pointwise)), order);
}

Value matrix(const Call& call, std::size_t index, bool transposed) {
  const Value& given = call.input(index);
  if (shape_of(given).size() != 2) {
    refuse("input " + std::to_string(index + 1) + " has shape " + to_string(shape_of(given)) +
           "; it must be a matrix");
  }
  return transposed ? transpose(call.builder, given, {1, 0}) : given;
}

Constant weight_matrix(const Call& call, bool transposed) {
  const Value weight = matrix(call, 1, transposed);
  if (!std::holds_alternative<Constant>(weight)) refuse("input 2 is not known on loading");
  return std::get<Constant>(weight);
}

void translate_matmul(Call& call) {
  call.give(linear(call.builder, call.input(0), weight_matrix(call, true)));
}

void translate_gemm(Call& call) {
  Builder& builder = call.builder;
  const auto scaled = [&](const Value& value, const char* factor) {
    return call.real(factor, 1) == 1 ? value
                                     : multiply(builder, value, number(call.real(factor, 1)));
  };
  const Value result = scaled(linear(builder, matrix(call, 0, call.integer("transA", 0) != 0),
                                     weight_matrix(call, call.integer("transB", 0) == 0)),
                              "alpha");
  call.give(call.has_input(2) ? add(builder, result, scaled(call.input(2), "beta")) : result);
}

}  // namespace

Operators window_operators() {
  const auto window = [](std::vector<AttributeRule> rules) {
    rules.insert(rules.end(), {one_of("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"}),
                               "kernel_shape", "pads", "strides"});
    return rules;
  };
  const AttributeRule undilated = one_of("dilations", {"1"});
  return {
      {"AveragePool", "v", translate_pool<&Tail::avg_pool3d>,
       window({undilated, "ceil_mode", "count_include_pad"})},
      {"Conv", "vcc", translate_conv, window({"dilations", "group"})},
      {"ConvTranspose", "vcc", translate_conv_transpose,
       window({"dilations", "group", "output_padding", "output_shape"})},
      {"Gemm", "vcv", translate_gemm, {"alpha", "beta", "transA", "transB"}},
      {"MatMul", "vc", translate_matmul},
      {"MaxPool", "v", translate_pool<&Tail::max_pool3d>,
       window({undilated, "ceil_mode", "storage_order"})},
  };
}

}  // namespace voxfuse::io::detail::onnx
