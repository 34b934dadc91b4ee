// Convolutions and pools.
#include <algorithm>

#include "onnx/call.hpp"
#include "onnx/model/operator.hpp"
#include "onnx/movement.hpp"
#include "onnx/pooling.hpp"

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

Integers checked_list(const std::string& attribute, Integers values, std::size_t count,
                      std::int64_t least) {
  const auto in_range = [&](std::int64_t value) { return value >= least && value <= INT32_MAX; };
  if (values.size() != count || !std::all_of(values.begin(), values.end(), in_range)) {
    refuse("attribute " + attribute + " is " + listed(values) + "; it must be " +
           std::to_string(count) + " numbers from " + std::to_string(least));
  }
  return values;
}

Integers per_axis(const Call& call, const std::string& attribute, std::int64_t least,
                  std::size_t each = 1) {
  const std::size_t count = each * (call.shape().size() - 2);
  if (!call.has(attribute)) return Integers(count, least);
  return checked_list(attribute, call.numbers(attribute).wholes(), count, least);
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
  for (std::size_t axis = 0; axis < window.input.size(); ++axis) {
    const std::int64_t overhang = call.integer("ceil_mode", 0) != 0 ? window.stride[axis] - 1 : 0;
    if (window.reach(axis) >
        window.before[axis] + window.input[axis] + window.after[axis] + overhang) {
      refuse("its kernel spans " + std::to_string(window.reach(axis)) + " along axis " +
             std::to_string(axis + 2) + ", more than its input of shape " +
             to_string(call.shape()) + " with its pads");
    }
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
  const Shape& weight = call.constant(1).shape();
  const std::int64_t channels =
      std::is_same_v<Layer, Conv3d> ? product(weight[1], layer.groups) : weight[0];
  if (channels != call.shape()[1]) {
    refuse("its weight of shape " + to_string(weight) + " is for " + std::to_string(channels) +
           " input channels, but its input has shape " + to_string(call.shape()));
  }
  call.give(builder.adopt(builder.graph().convolve(builder.settled(call.input(0)), layer)));
}

void translate_conv(Call& call) {
  give_convolved(call, sliding_window(call, &call.constant(1)), Conv3d{});
}

/// Some converters put n and c before them, which the input and the weight decide anyway.
Integers output_extents(const Call& call) {
  const Integers given = call.numbers("output_shape").wholes();
  if (given.size() != call.shape().size()) return per_axis(call, "output_shape", 1);
  return checked_list("output_shape", {given.begin() + 2, given.end()}, given.size() - 2, 1);
}

void translate_conv_transpose(Call& call) {
  Window window = read_window(call, &call.constant(1));
  Integers extra = per_axis(call, "output_padding", 0);
  const std::string auto_pad = call.text("auto_pad", "NOTSET");
  if (call.has("output_shape") || auto_pad.starts_with("SAME")) {
    const Integers given = call.has("output_shape") ? output_extents(call) : Integers{};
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

/// With auto_pad, the extents are the same in both modes.
bool rounds_up(const Call& call) {
  return call.integer("ceil_mode", 0) != 0 && call.text("auto_pad", "NOTSET") == "NOTSET";
}

void give_pooled_by_taps(Call& call, const Window& window) {
  std::vector<PoolAxis> axes(window.kernel.size());
  for (std::size_t i = 0; i < axes.size(); ++i) {
    axes[i] = {window.input[i],  window.kernel[i], window.stride[i], window.dilation[i],
               window.before[i], window.after[i],  rounds_up(call)};
  }
  if (call.op() == "AveragePool") {
    return call.give(
        mean_of_taps(call.builder, call.input(0), axes, call.integer("count_include_pad", 0) != 0));
  }
  const auto [values, indices] =
      largest_of_taps(call.builder, call.input(0), axes, call.integer("storage_order", 0) != 0);
  call.give(values);
  if (call.output_count() > 1) call.give(indices);
}

/// Its indices count through the whole result.
void translate_max_unpool(Call& call) {
  Builder& builder = call.builder;
  const Window window = read_window(call, nullptr);
  Integers extents = extents_of(call.shape());
  for (std::size_t i = 0; i < window.input.size(); ++i) {
    extents[i + 2] = product(window.input[i], window.stride[i]) - window.stride[i] +
                     window.kernel[i] - window.before[i] - window.after[i];
  }
  if (call.has_input(2) && call.constant(2).wholes() != extents) {
    refuse("runtimes disagree on an output_shape other than " + listed(extents));
  }
  const Shape shape = shape_from(extents);
  builder.allowance().check_growth(call.shape(), shape);
  call.check_indices(shape.elements());
  const auto in_line = [&](const Value& x) {
    return builder.settled(reshape(builder, x, {call.shape().elements()}));
  };
  const Value zeros = repeat(builder, builder.variable(Constant::number(0)), {shape.elements()});
  const Graph::Value result = builder.graph().scatter(
      builder.settled(zeros), in_line(call.input(1)), in_line(call.input(0)), 0);
  call.give(reshape(builder, builder.adopt(result), shape));
}

template <Tail& (Tail::*Pool)(Triple, const PoolOptions&)>
void translate_pool(Call& call) {
  const Window window = sliding_window(call, nullptr);
  bool is_step = call.output_count() == 1;
  for (std::size_t axis = 0; axis < window.kernel.size(); ++axis) {
    is_step = is_step && window.dilation[axis] == 1 &&
              std::max(window.before[axis], window.after[axis]) <= window.kernel[axis] / 2;
  }
  if (!is_step) return give_pooled_by_taps(call, window);
  const PoolOptions options{.stride = triple_of(window.stride, 1),
                            .padding = triple_of(window.before, 0),
                            .padding_end = triple_of(window.after, 0),
                            .ceil_mode = rounds_up(call),
                            .count_include_pad = call.integer("count_include_pad", 0) != 0};
  Builder& builder = call.builder;
  call.give(builder.adopt(builder.graph().apply(
      builder.settled(call.input(0)), (Tail{}.*Pool)(triple_of(window.kernel, 1), options))));
}

}  // namespace

Operators window_operators() {
  const auto window = [](std::vector<AttributeRule> rules) {
    rules.insert(rules.end(), {one_of("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"}),
                               "kernel_shape", "pads", "strides"});
    return rules;
  };
  return {
      {"AveragePool", "v", translate_pool<&Tail::avg_pool3d>,
       window({"dilations", "ceil_mode", "count_include_pad"})},
      {"Conv", "vcc", translate_conv, window({"dilations", "group"})},
      {"ConvTranspose", "vcc", translate_conv_transpose,
       window({"dilations", "group", "output_padding", "output_shape"})},
      {"MaxPool", "v", translate_pool<&Tail::max_pool3d>,
       window({"dilations", "ceil_mode", "storage_order"}), 2},
      {"MaxUnpool", "vic", translate_max_unpool, {"kernel_shape", "pads", "strides"}},
  };
}

}  // namespace voxfuse::io::detail::onnx
