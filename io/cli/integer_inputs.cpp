#include "models.hpp"

#include <algorithm>
#include <cmath>
#include <span>
#include <voxfuse/error.hpp>

#include "boxes/box_input.hpp"
#include "onnx/demands.hpp"
#include "ranks.hpp"

namespace voxfuse::cli {
namespace {

/// A slab along the longest axis.
Box share_of_rank(const Shape& shape) {
  Box box = all_of(shape);
  if (shape.empty()) return box;
  const auto axis = static_cast<std::size_t>(std::ranges::max_element(shape) - shape.begin());
  const auto [rank, count] = ranks::place();
  box.start[axis] = shape[axis] * rank / count;
  box.extents[axis] = shape[axis] * (rank + 1) / count - box.start[axis];
  return box;
}

onnx::Range range_in(const Dataset& dataset, const std::string& input) {
  onnx::Range own{HUGE_VAL, -HUGE_VAL};
  const auto take = [&](std::int64_t /*first*/, std::int64_t count, const double* values) {
    for (const double value : std::span(values, static_cast<std::size_t>(count))) {
      if (value != std::floor(value)) {
        throw Error(dataset.name(),
                    std::string(std::isnan(value) ? "has missing values" : "holds fractions") +
                        ", but the model takes integers for " + in_quotes(input));
      }
      own = {std::min(own.low, value), std::max(own.high, value)};
    }
  };
  ranks::together(
      [&] { BoxInput(dataset, dataset.shape(), {}).visit(share_of_rank(dataset.shape()), take); });
  const onnx::Range all{-ranks::largest(-own.low), ranks::largest(own.high)};
  return all.low <= all.high ? all : onnx::Range{};
}

}  // namespace

void assume_integer_ranges(Model& model) {
  for (const std::string& name : onnx::exact_inputs(model)) onnx::set_range(model, name, {0, 1});
}

void measure_integer_ranges(Model& model, const Datasets& datasets) {
  for (const std::string& name : onnx::exact_inputs(model)) {
    onnx::set_range(model, name, range_in(datasets.at(name), name));
  }
}

}  // namespace voxfuse::cli
