// What a problem means, written for clarity. It shares no code with the library.
#pragma once

#include <string>

#include "core/reference/array.hpp"
#include "core/reference/problem.hpp"

namespace voxfuse::test {

/// The head, the convolution and the tail. With `float32`, the convolution sums in float and each
/// mean and each step's result is rounded to float: its error shows how well-conditioned the
/// problem is.
[[nodiscard]] Array reference(const Problem& problem, const Tensors& tensors,
                              Precision arithmetic = Precision::float64);

/// The direct sum. `tensors` gives the weight and the bias.
[[nodiscard]] Array convolve(const Problem& problem, const Array& input, const Tensors& tensors,
                             Precision arithmetic);

/// A tensor with a letter for each of its axes.
struct Value {
  Array array;
  std::string axes;
};

/// `named` holds the operands and the saved values.
[[nodiscard]] Value apply_step(const Step& step, Value value, const Tensors& named,
                               Precision arithmetic);

}  // namespace voxfuse::test
