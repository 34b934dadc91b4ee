#include "core/reference/reference.hpp"

#include <utility>

namespace voxfuse::test {

Array reference(const Problem& problem, const Tensors& tensors, Precision arithmetic) {
  Tensors named = tensors;
  Value value{tensors.at("input"), problem.input.size() == 5 ? "ncdhw" : "cdhw"};
  const auto apply_all = [&](const Steps& steps) {
    for (const Step& step : steps) {
      value = apply_step(step, std::move(value), named, arithmetic);
      for (double& element : value.array.values) element = rounded(element, arithmetic);
      if (!step.save.empty()) named[step.save] = value.array;
    }
  };

  apply_all(problem.head);
  if (problem.op != Operator::none) {
    value.array = convolve(problem, value.array, tensors, arithmetic);
    named["conv"] = value.array;
  }
  apply_all(problem.tail);
  return value.array;
}

}  // namespace voxfuse::test
