#include "core/reference/problem.hpp"

#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <random>
#include <string_view>

namespace voxfuse::test {
namespace {

bool is_one_of(const Step& step, std::initializer_list<std::string_view> ops) {
  return std::find(ops.begin(), ops.end(), step.op) != ops.end();
}

Extents weight_shape(const Problem& problem) {
  const bool transposed = problem.op == Operator::conv_transpose3d;
  return {transposed ? in_channels(problem) : problem.out_channels,
          (transposed ? problem.out_channels : in_channels(problem)) / problem.groups,
          problem.kernel[0], problem.kernel[1], problem.kernel[2]};
}

bool must_be_positive(const Problem& problem, const std::string& operand) {
  const auto needs_it = [&](const Step& step) {
    const auto* by = std::get_if<std::string>(&step.by);
    return step.running_var == operand || (step.op == "divide" && by != nullptr && *by == operand);
  };
  return std::any_of(problem.head.begin(), problem.head.end(), needs_it) ||
         std::any_of(problem.tail.begin(), problem.tail.end(), needs_it);
}

}  // namespace

bool is_arithmetic(const Step& step) {
  return is_one_of(step, {"add", "subtract", "multiply", "divide", "prelu"});
}

bool is_pool(const Step& step) { return is_one_of(step, {"max_pool3d", "avg_pool3d"}); }

bool is_reduction(const Step& step) {
  return is_one_of(step, {"sum", "mean", "max", "min", "logsumexp"});
}

bool is_norm(const Step& step) {
  return is_one_of(step, {"instance_norm", "group_norm", "layer_norm", "batch_norm"});
}

std::string to_text(Precision precision) {
  constexpr std::array names{"float32", "float64", "float16", "bfloat16"};
  return names.at(static_cast<std::size_t>(precision));
}

double rounded(double value, Precision precision) {
  if (precision == Precision::float32) return static_cast<float>(value);
  if (precision == Precision::float64 || value == 0 || !std::isfinite(value)) return value;
  const int fraction_bits = precision == Precision::float16 ? 10 : 7;
  const int top_exponent = precision == Precision::float16 ? 15 : 127;
  const double unit =
      std::ldexp(1.0, std::max(std::ilogb(value), 1 - top_exponent) - fraction_bits);
  const double nearest = std::nearbyint(value / unit) * unit;
  return std::abs(nearest) < std::ldexp(2.0, top_exponent) ? nearest : value * HUGE_VAL;
}

std::int64_t in_channels(const Problem& problem) {
  return problem.input.at(problem.input.size() - 4);
}

std::int64_t terms_per_output(const Problem& problem) {
  return in_channels(problem) / problem.groups * problem.kernel[0] * problem.kernel[1] *
         problem.kernel[2];
}

Tensors draw_tensors(const Problem& problem, std::uint64_t seed) {
  std::mt19937_64 bits(seed);
  // The standard distributions differ between libraries.
  const auto uniform = [&](const Extents& shape, double low, double high) {
    Array array = filled(shape, 0);
    for (double& value : array.values) {
      value = low + (high - low) * static_cast<double>(bits() >> 11U) * 0x1p-53;
      value = rounded(value, problem.precision);
    }
    return array;
  };

  Tensors tensors;
  tensors["input"] = uniform(problem.input, -1, 1);
  if (problem.op != Operator::none) {
    const double limit = 3 / std::sqrt(static_cast<double>(terms_per_output(problem)));
    tensors["weight"] = uniform(weight_shape(problem), -limit, limit);
    if (problem.bias) tensors["bias"] = uniform({problem.out_channels}, -1, 1);
  }
  for (const auto& [name, shape] : problem.operands) {
    tensors[name] = uniform(shape, must_be_positive(problem, name) ? 0.5 : -1.5, 1.5);
  }
  return tensors;
}

}  // namespace voxfuse::test
