// The norms. Each is a normalization, then a scale and a shift, which the planner folds into one.
#include "onnx/algebra.hpp"
#include "onnx/call.hpp"
#include "onnx/choices.hpp"
#include "onnx/model/operator.hpp"
#include "onnx/movement.hpp"
#include "onnx/statistics.hpp"

namespace voxfuse::io::detail::onnx {
namespace {

double epsilon(const Call& call) { return call.real("epsilon", 1e-5F); }

std::int64_t channels(const Call& call, std::size_t least_rank) {
  if (call.shape().size() < least_rank) {
    refuse("its input has shape " + to_string(call.shape()) + ", with too few axes");
  }
  return call.shape()[1];
}

/// An input with one value for each channel of `shape`, made to broadcast over it.
Value per_channel(const Call& call, std::size_t index, const Shape& shape) {
  if (shape_of(call.input(index)) != Shape{shape[1]}) {
    refuse("input " + std::to_string(index + 1) + " has shape " +
           to_string(shape_of(call.input(index))) + "; it must be " + to_string(Shape{shape[1]}));
  }
  Shape column = with_rank({}, shape.size());
  column[1] = shape[1];
  return reshape(call.builder, call.input(index), column);
}

Value scale_and_shift(Builder& builder, Value x, const Value& scale, const Value& shift) {
  const auto is_all = [](const Value& operand, double neutral) {
    const auto* constant = std::get_if<Constant>(&operand);
    return constant != nullptr && constant->uniform() == neutral;
  };
  const Shape shape = shape_of(x);
  if (broadcast(shape, broadcast(shape_of(scale), shape_of(shift))) != shape) {
    refuse("its scale or bias exceeds the input's shape " + to_string(shape));
  }
  if (!is_all(scale, 1)) x = multiply(builder, x, scale);
  return is_all(shift, 0) ? x : add(builder, x, shift);
}

Value with_channel_affine(const Call& call, const Value& x) {
  return scale_and_shift(call.builder, x, per_channel(call, 1, shape_of(x)),
                         per_channel(call, 2, shape_of(x)));
}

void translate_instance_norm(Call& call) {
  channels(call, 3);
  const AxisList axes = axes_between(2, call.shape().size());
  call.give(with_channel_affine(call, normalize(call.builder, call.input(0), axes, epsilon(call))));
}

void translate_group_norm(Call& call) {
  Builder& builder = call.builder;
  const Shape& shape = call.shape();
  const std::int64_t groups = call.integer("num_groups");
  if (groups < 1 || channels(call, 2) % groups != 0) {
    refuse(std::to_string(groups) + " groups do not divide the channels of " + to_string(shape));
  }
  const Shape grouped{shape[0], groups, elements_between(shape, 1, shape.size()) / groups};
  const Value normal =
      normalize(builder, reshape(builder, call.input(0), grouped), {2}, epsilon(call));
  // Opset 18 has a scale for each group, and opset 21 one for each channel.
  call.give(call.opset < 21 && shape_of(call.input(1)) == Shape{groups}
                ? reshape(builder, with_channel_affine(call, normal), shape)
                : with_channel_affine(call, reshape(builder, normal, shape)));
}

void translate_batch_norm(Call& call) {
  Builder& builder = call.builder;
  const Shape& shape = call.shape();
  channels(call, 2);
  if (call.integer("training_mode", 0) != 0 || (call.opset < 14 && call.output_count() > 1)) {
    AxisList axes = axes_between(1, shape.size());
    axes.front() = 0;
    if (call.integer("spatial", 1) == 0) refuse("training mode is supported only with spatial = 1");
    return call.give(
        with_channel_affine(call, normalize(builder, call.input(0), axes, epsilon(call))));
  }
  // Without `spatial`, each voxel has its own parameters. Some converters clear it all the same.
  const auto parameter = [&](std::size_t index) {
    const bool per_voxel =
        call.integer("spatial", 1) == 0 && shape_of(call.input(index)) == without_axes(shape, {0});
    return per_voxel ? call.input(index) : per_channel(call, index, shape);
  };
  const Value variance = add(builder, parameter(4), number(epsilon(call)));
  const Value scale = divide(builder, parameter(1), activation(builder, variance, "sqrt"));
  const Value centred = subtract(builder, call.input(0), parameter(3));
  call.give(scale_and_shift(builder, centred, scale, parameter(2)));
}

void translate_layer_norm(Call& call) {
  const AxisList axes = axes_between(call.axis(-1), call.shape().size());
  call.give(scale_and_shift(call.builder,
                            normalize(call.builder, call.input(0), axes, epsilon(call)),
                            call.input(1), call.has_input(2) ? call.input(2) : number(0)));
}

void translate_rms_norm(Call& call) {
  Builder& builder = call.builder;
  const Value& x = call.input(0);
  const AxisList axes = axes_between(call.axis(-1), call.shape().size());
  const Value square = reduce(builder, multiply(builder, x, x), axes, Reduction::mean);
  const Value root = activation(builder, add(builder, square, number(epsilon(call))), "sqrt");
  call.give(scale_and_shift(builder, divide(builder, x, root), call.input(1), number(0)));
}

void translate_lp_norm(Call& call) {
  Builder& builder = call.builder;
  const Value& x = call.input(0);
  const bool squares = call.integer("p", 2) == 2;
  const Value sum =
      reduce(builder, squares ? multiply(builder, x, x) : activation(builder, x, "abs"),
             {call.axis(-1)}, Reduction::sum);
  const Value length = squares ? activation(builder, sum, "sqrt") : sum;
  // Zeros stay zeros.
  call.give(divide(builder, x, add(builder, length, is_equal(builder, length, number(0)))));
}

}  // namespace

Operators norm_operators() {
  return {
      {"BatchNormalization",
       "vvvvv",
       translate_batch_norm,
       {"epsilon", "momentum", "spatial", "training_mode"}},
      {"GroupNormalization", "vvv", translate_group_norm, {"epsilon", "num_groups", "stash_type"}},
      {"InstanceNormalization", "vvv", translate_instance_norm, {"epsilon"}},
      {"LayerNormalization", "vvv", translate_layer_norm, {"axis", "epsilon", "stash_type"}},
      {"LpNormalization", "v", translate_lp_norm, {"axis", one_of("p", {"1", "2"})}},
      {"RMSNormalization", "vv", translate_rms_norm, {"axis", "epsilon", "stash_type"}},
  };
}

}  // namespace voxfuse::io::detail::onnx
