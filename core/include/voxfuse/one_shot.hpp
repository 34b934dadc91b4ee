// Each call plans, executes and waits for the instance. For repeated calls, keep a Plan.
#pragma once

#include <utility>
#include <voxfuse/plan.hpp>

namespace voxfuse {
namespace detail {

template <class ExecutionSpace, class X, class Layer, class Y, class Steps>
void run_once(const ExecutionSpace& exec, const X& x, const Tensor& weight, const Y& y, Layer layer,
              const Steps& tail) {
  if (layer.weight) throw Error("weight", "is given twice; leave it out of the options");
  layer.weight = weight;
  const Plan plan(exec, std::move(layer), tail, like(x), PlanOptions{.output = like(y)});
  plan.execute(x, y);
}

}  // namespace detail

/// `conv3d(exec, x, weight, y, {.bias = bias, .padding = 1})`
template <class ExecutionSpace, class X, class Y, class Steps = Tail>
void conv3d(const ExecutionSpace& exec, const X& x, const Tensor& weight, const Y& y,
            Conv3d options = {}, const Steps& tail = {}) {
  detail::run_once(exec, x, weight, y, std::move(options), tail);
}

/// `conv_transpose3d(exec, x, weight, y, {.stride = 2, .padding = 1})`
template <class ExecutionSpace, class X, class Y, class Steps = Tail>
void conv_transpose3d(const ExecutionSpace& exec, const X& x, const Tensor& weight, const Y& y,
                      ConvTranspose3d options = {}, const Steps& tail = {}) {
  detail::run_once(exec, x, weight, y, std::move(options), tail);
}

}  // namespace voxfuse
