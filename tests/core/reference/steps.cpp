// The step vocabulary, with PyTorch's meaning.
#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <numbers>
#include <numeric>
#include <stdexcept>
#include <vector>

#include "core/reference/reference.hpp"

namespace voxfuse::test {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

using Numbers = std::vector<double>;
/// For each statistic, the positions of the elements that enter it.
using Groups = std::vector<std::vector<std::size_t>>;

// Unlike fmax and fmin, these keep NaN.
double larger(double a, double b) { return std::isnan(a) || a > b ? a : b; }
double smaller(double a, double b) { return std::isnan(a) || a < b ? a : b; }

double activate(const Step& step, double x) {
  if (step.op == "relu") return larger(x, 0);
  if (step.op == "leaky_relu") return x > 0 ? x : x * step.negative_slope;
  if (step.op == "gelu") return x * std::erfc(-x / std::numbers::sqrt2) / 2;
  if (step.op == "silu") return x / (1 + std::exp(-x));
  if (step.op == "mish") return x * std::tanh(std::log1p(std::exp(x)));
  if (step.op == "hardswish") return x * smaller(larger(x + 3, 0), 6) / 6;
  if (step.op == "sigmoid") return 1 / (1 + std::exp(-x));
  if (step.op == "tanh") return std::tanh(x);
  if (step.op == "elu") return x > 0 ? x : step.alpha * std::expm1(x);
  if (step.op == "abs") return std::abs(x);
  if (step.op == "erf") return std::erf(x);
  if (step.op == "exp") return std::exp(x);
  if (step.op == "log") return std::log(x);
  if (step.op == "reciprocal") return 1 / x;
  if (step.op == "softplus") return x > 100 ? x : std::log1p(std::exp(x));
  if (step.op == "softsign") return x / (1 + std::abs(x));
  if (step.op == "sqrt") return std::sqrt(x);
  if (step.op == "clamp") {
    return smaller(larger(x, step.min.value_or(-infinity)), step.max.value_or(infinity));
  }
  throw std::invalid_argument("the reference has no step " + step.op);
}

double combine(const std::string& op, double a, double b) {
  if (op == "add") return a + b;
  if (op == "subtract") return a - b;
  if (op == "prelu") return a > 0 ? a : a * b;
  return op == "multiply" ? a * b : a / b;
}

double reduce(const std::string& op, const Numbers& x) {
  if (op == "min") return std::accumulate(x.begin(), x.end(), infinity, smaller);
  const double largest = std::accumulate(x.begin(), x.end(), -infinity, larger);
  if (op == "max") return largest;
  const double shift = std::isinf(largest) ? 0 : largest;
  const bool exponentials = op == "logsumexp";
  long double wide_sum = 0;  // keeps a long sum well inside the bound for double
  for (const double term : x) wide_sum += exponentials ? std::exp(term - shift) : term;
  const auto sum = static_cast<double>(wide_sum);
  if (exponentials) return shift + std::log(sum);
  return op == "sum" ? sum : sum / static_cast<double>(x.size());
}

/// The element at `index` of `array` when it is broadcast as in NumPy.
double broadcast_at(const Array& array, const Extents& index) {
  const std::size_t missing = index.size() - array.shape.size();
  std::int64_t position = 0;
  for (std::size_t axis = 0; axis < array.shape.size(); ++axis) {
    if (array.shape[axis] != 1) position = position * array.shape[axis] + index[missing + axis];
  }
  return array.values.at(static_cast<std::size_t>(position));
}

Array arithmetic_step(const Step& step, const Array& x, const Tensors& named) {
  const auto* name = std::get_if<std::string>(&step.by);
  const Array by = name != nullptr ? named.at(*name) : filled({}, std::get<double>(step.by));
  Extents shape = x.shape;
  for (std::size_t axis = 0; axis < by.shape.size(); ++axis) {
    std::int64_t& extent = shape.at(shape.size() - by.shape.size() + axis);
    if (extent == 1) extent = by.shape[axis];
  }
  Array result = filled(shape, 0);
  for_each_index(shape, [&](const Extents& index, std::size_t position) {
    result.values[position] = combine(step.op, broadcast_at(x, index), broadcast_at(by, index));
  });
  return result;
}

Array pool_step(const Step& step, const Array& x) {
  const std::size_t depth_axis = x.shape.size() - 3;
  const PerAxis stride = step.stride.value_or(step.kernel_size);
  const PerAxis padding_end = step.padding_end.value_or(step.padding);
  Extents shape = x.shape;
  for (std::size_t axis = 0; axis < 3; ++axis) {
    std::int64_t& extent = shape[depth_axis + axis];
    const std::int64_t data_end = step.padding[axis] + extent;
    const double steps =
        static_cast<double>(data_end + padding_end[axis] - step.kernel_size[axis]) /
        static_cast<double>(stride[axis]);
    extent = static_cast<std::int64_t>(step.ceil_mode ? std::ceil(steps) : std::floor(steps)) + 1;
    if ((extent - 1) * stride[axis] >= data_end) --extent;
  }
  const bool is_max = step.op == "max_pool3d";
  const PerAxis& size = step.kernel_size;
  Array result = filled(shape, 0);
  Numbers window;
  for_each_index(shape, [&](const Extents& index, std::size_t position) {
    Extents source = index;
    window.clear();
    for (std::int64_t slot = 0; slot < size[0] * size[1] * size[2]; ++slot) {
      const PerAxis tap{slot / size[2] / size[1], slot / size[2] % size[1], slot % size[2]};
      bool inside = true;
      bool counts = !is_max && step.count_include_pad;
      for (std::size_t axis = 0; axis < 3; ++axis) {
        const std::size_t at = depth_axis + axis;
        source[at] = index[at] * stride[axis] + tap[axis] - step.padding[axis];
        inside = inside && source[at] >= 0 && source[at] < x.shape[at];
        counts = counts && source[at] < x.shape[at] + padding_end[axis];
      }
      if (inside || counts) window.push_back(inside ? x.at(source) : 0);
    }
    result.values[position] = reduce(is_max ? "max" : "mean", window);
  });
  return result;
}

/// The entries of `extents` for the axes `wanted`, in that order.
Extents select(const Extents& extents, const std::string& axes, const std::string& wanted) {
  Extents result;
  for (const char axis : wanted) result.push_back(extents.at(axes.find(axis)));
  return result;
}

std::string axes_without(std::string axes, const std::string& dropped) {
  std::erase_if(axes, [&](char axis) { return dropped.find(axis) != std::string::npos; });
  return axes;
}

Groups groups_over(const Value& x, const std::string& over) {
  const std::string kept = axes_without(x.axes, over);
  const Extents kept_shape = select(x.array.shape, x.axes, kept);
  Groups groups(element_count(kept_shape));
  for_each_index(x.array.shape, [&](const Extents& index, std::size_t position) {
    groups[position_of(select(index, x.axes, kept), kept_shape)].push_back(position);
  });
  return groups;
}

Groups groups_of(const Step& step, const Value& x) {
  if (step.op == "instance_norm") return groups_over(x, "dhw");
  if (step.op == "batch_norm") return groups_over(x, "ndhw");
  if (step.op != "group_norm") return groups_over(x, step.over);
  const Groups channels = groups_over(x, "dhw");
  const auto per_group =
      static_cast<std::size_t>(x.array.shape.at(x.axes.find('c')) / step.num_groups);
  Groups groups(channels.size() / per_group);
  for (std::size_t channel = 0; channel < channels.size(); ++channel) {
    auto& group = groups[channel / per_group];
    group.insert(group.end(), channels[channel].begin(), channels[channel].end());
  }
  return groups;
}

Numbers gather(const Array& array, const std::vector<std::size_t>& positions) {
  Numbers numbers;
  numbers.reserve(positions.size());
  for (const std::size_t position : positions) numbers.push_back(array.values[position]);
  return numbers;
}

Value reduction_step(const Step& step, const Value& x) {
  Value result{{}, step.keepdim ? x.axes : axes_without(x.axes, step.over)};
  for (const char axis : result.axes) {
    const bool reduced = step.over.find(axis) != std::string::npos;
    result.array.shape.push_back(reduced ? 1 : x.array.shape[x.axes.find(axis)]);
  }
  for (const auto& group : groups_of(step, x)) {
    result.array.values.push_back(reduce(step.op, gather(x.array, group)));
  }
  return result;
}

/// Softmax, subtract_mean or a norm, on the elements of one statistic.
Numbers normalized(const Step& step, Numbers x, Precision arithmetic) {
  const bool is_softmax = step.op == "softmax";
  const double centre = rounded(reduce(is_softmax ? "max" : "mean", x), arithmetic);
  for (double& element : x) element = is_softmax ? std::exp(element - centre) : element - centre;
  if (!is_softmax && arithmetic == Precision::float64 && std::isfinite(centre)) {
    // A norm would magnify the rounding of the mean, where the spread is small.
    const double rest = reduce("mean", x);
    for (double& element : x) element -= rest;
  }
  if (step.op == "subtract_mean") return x;
  Numbers squares = x;
  for (double& element : squares) element *= element;
  const double divisor =
      is_softmax ? reduce("sum", x) : std::sqrt(reduce("mean", squares) + step.eps);
  for (double& element : x) element /= divisor;
  return x;
}

/// Combines each element with the parameter of its channel, or of its place in a layer norm.
void apply_parameter(const Step& step, Value& x, const Array& parameter,
                     const std::function<double(double, double)>& function) {
  const std::string along = step.op == "layer_norm" ? step.over : "c";
  for_each_index(x.array.shape, [&](const Extents& index, std::size_t position) {
    double& element = x.array.values[position];
    element = function(element, parameter.at(select(index, x.axes, along)));
  });
}

Array normalizing_step(const Step& step, Value x, const Tensors& named, Precision arithmetic) {
  // A norm that names no axes takes the one after the batch for the channels, whichever it is.
  if (step.over.empty() && x.axes.starts_with('n')) x.axes = std::string("ncdhw", x.axes.size());
  if (step.running_mean.empty()) {
    for (const auto& group : groups_of(step, x)) {
      const Numbers numbers = normalized(step, gather(x.array, group), arithmetic);
      for (std::size_t i = 0; i < group.size(); ++i) x.array.values[group[i]] = numbers[i];
    }
  } else {
    apply_parameter(step, x, named.at(step.running_mean), std::minus<>());
    apply_parameter(step, x, named.at(step.running_var), [&](double element, double variance) {
      return element / std::sqrt(variance + step.eps);
    });
  }
  if (!step.weight.empty()) apply_parameter(step, x, named.at(step.weight), std::multiplies<>());
  if (!step.bias.empty()) apply_parameter(step, x, named.at(step.bias), std::plus<>());
  return x.array;
}

}  // namespace

Value apply_step(const Step& step, Value value, const Tensors& named, Precision arithmetic) {
  if (is_arithmetic(step)) return {arithmetic_step(step, value.array, named), value.axes};
  if (is_pool(step)) return {pool_step(step, value.array), value.axes};
  if (is_reduction(step)) return reduction_step(step, value);
  if (is_norm(step) || step.op == "softmax" || step.op == "subtract_mean") {
    return {normalizing_step(step, value, named, arithmetic), value.axes};
  }
  for (double& element : value.array.values) element = activate(step, element);
  return value;
}

}  // namespace voxfuse::test
