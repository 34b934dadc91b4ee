// From a problem's plain data to the library's arguments.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>
#include <voxfuse/voxfuse.hpp>

#include "core/harness/staged.hpp"

namespace voxfuse::test {

inline Shape to_shape(const Extents& extents) {
  Shape shape;
  for (const std::int64_t extent : extents) shape.push_back(extent);
  return shape;
}

inline ElementType to_type(Precision precision) {
  return with_element(precision, [](auto element) { return element_type_of<decltype(element)>(); });
}

inline TensorSpec to_spec(const Extents& shape, Layout layout, Precision precision) {
  return {to_type(precision), to_shape(shape), to_shape(place(shape, layout).strides)};
}

inline PaddingMode to_padding_mode(const std::string& name) {
  const std::map<std::string, PaddingMode> modes{{"zeros", PaddingMode::zeros},
                                                 {"reflect", PaddingMode::reflect},
                                                 {"replicate", PaddingMode::replicate},
                                                 {"circular", PaddingMode::circular}};
  return modes.at(name);
}

/// Stages the constants that it meets, and overwrites them with NaN when asked to.
class Translator {
 public:
  Translator(const Problem& problem, const Tensors& tensors, const Setup& setup, bool on_host)
      : problem_(&problem), tensors_(&tensors), setup_(&setup), on_host_(on_host) {}

  /// No tensor if there is none of that name.
  Tensor constant(const std::string& name) {
    if (!tensors_->contains(name)) return {};
    const Staged& staged =
        constants_.emplace_back(tensors_->at(name), setup_->operands,
                                setup_->constant_precision.value_or(problem_->precision),
                                on_host_ || setup_->constants_on_host);
    return naming ? naming(staged, name) : staged.tensor();
  }

  /// If it is set, it gives the tensor for each constant.
  std::function<Tensor(const Staged&, const std::string& name)> naming{};

  Convolution convolution() {
    const Problem& problem = *problem_;
    if (problem.op == Operator::conv_transpose3d) {
      auto layer = common_fields<ConvTranspose3d>();
      layer.output_padding = to_triple(problem.output_padding);
      return layer;
    }
    auto layer = common_fields<Conv3d>();
    layer.padding_mode = to_padding_mode(problem.padding_mode);
    return layer;
  }

  Tail tail(const Steps& steps) {
    Tail result;
    for (const Step& step : steps) {
      append(result, step);
      if (!step.save.empty()) result.save(step.save);
    }
    return result;
  }

  /// Steps that read this name get this operand.
  void bind(const std::string& name, const Operand& operand) { bound_.emplace(name, operand); }

  void overwrite_constants() const {
    for (const Staged& staged : constants_) staged.overwrite_with_nan();
  }

 private:
  static Triple to_triple(const PerAxis& values) { return {values[0], values[1], values[2]}; }

  static Axes to_axes(const std::string& letters) {
    Axes axes;
    for (const char letter : letters) {
      axes.list.push_back(static_cast<Axis>(std::string_view("ncdhw").find(letter)));
    }
    return axes;
  }

  static PoolOptions pool_options(const Step& step) {
    PoolOptions options;
    if (step.stride) options.stride = to_triple(*step.stride);
    options.padding = to_triple(step.padding);
    if (step.padding_end) options.padding_end = to_triple(*step.padding_end);
    options.ceil_mode = step.ceil_mode;
    options.count_include_pad = step.count_include_pad;
    return options;
  }

  template <class Layer>
  Layer common_fields() {
    const Problem& problem = *problem_;
    Layer layer;
    layer.weight = constant("weight");
    layer.bias = constant("bias");
    layer.stride = to_triple(problem.stride);
    layer.padding = to_triple(problem.padding);
    if (problem.padding_end) layer.padding_end = to_triple(*problem.padding_end);
    layer.dilation = to_triple(problem.dilation);
    layer.groups = problem.groups;
    return layer;
  }

  Operand operand(const Step& step) {
    const auto* name = std::get_if<std::string>(&step.by);
    if (name == nullptr) return std::get<double>(step.by);
    if (bound_.contains(*name)) return bound_.at(*name);
    if (problem_->inputs.contains(*name)) {
      return Input{*name,
                   to_spec(problem_->operands.at(*name), setup_->operands, problem_->precision)};
    }
    if (problem_->operands.contains(*name)) return constant(*name);
    return Saved{*name};
  }

  Tail& append_norm(Tail& steps, const Step& step) {
    const NormOptions options{constant(step.weight), constant(step.bias), step.eps};
    if (step.op == "instance_norm") return steps.instance_norm(options);
    if (step.op == "group_norm") return steps.group_norm(step.num_groups, options);
    if (step.op == "layer_norm") return steps.layer_norm(to_axes(step.over), options);
    if (step.running_mean.empty()) return steps.batch_norm(options);
    return steps.batch_norm(constant(step.running_mean), constant(step.running_var), options);
  }

  Tail& append(Tail& steps, const Step& step) {
    const std::string& op = step.op;
    if (is_norm(step)) return append_norm(steps, step);
    if (op == "add") return steps.add(operand(step));
    if (op == "subtract") return steps.subtract(operand(step));
    if (op == "multiply") return steps.multiply(operand(step));
    if (op == "divide") return steps.divide(operand(step));
    if (op == "leaky_relu") return steps.leaky_relu(step.negative_slope);
    if (op == "prelu") return steps.prelu(operand(step));
    if (op == "elu") return steps.elu(step.alpha);
    if (op == "clamp") return steps.clamp(step.min, step.max);
    if (op == "max_pool3d")
      return steps.max_pool3d(to_triple(step.kernel_size), pool_options(step));
    if (op == "avg_pool3d")
      return steps.avg_pool3d(to_triple(step.kernel_size), pool_options(step));
    if (op == "sum") return steps.sum(to_axes(step.over), step.keepdim);
    if (op == "mean") return steps.mean(to_axes(step.over), step.keepdim);
    if (op == "max") return steps.max(to_axes(step.over), step.keepdim);
    if (op == "min") return steps.min(to_axes(step.over), step.keepdim);
    if (op == "logsumexp") return steps.logsumexp(to_axes(step.over), step.keepdim);
    if (op == "softmax") return steps.softmax(to_axes(step.over));
    if (op == "subtract_mean") return steps.subtract_mean(to_axes(step.over));
    return steps.activation(op);
  }

  const Problem* problem_;
  const Tensors* tensors_;
  const Setup* setup_;
  bool on_host_;
  std::vector<Staged> constants_;
  std::map<std::string, Operand> bound_;
};

}  // namespace voxfuse::test
