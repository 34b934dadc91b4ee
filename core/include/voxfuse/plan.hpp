#pragma once

#include <string>
#include <type_traits>
#include <vector>
#include <voxfuse/detail/functor_pass.hpp>
#include <voxfuse/detail/plan_base.hpp>
#include <voxfuse/view.hpp>

namespace voxfuse {

/// A convolution and its tail, checked, packed and allocated for one input layout and one
/// execution space instance. The members that report on it are in `detail::PlanBase`.
template <class ExecutionSpace = Kokkos::DefaultExecutionSpace>
class Plan : public detail::PlanBase {
  static_assert(Kokkos::is_execution_space<ExecutionSpace>::value,
                "voxfuse: the first argument must be a Kokkos execution space instance.");

 public:
  Plan(const ExecutionSpace& exec, const Convolution& convolution, const Tail& tail,
       const TensorSpec& input, const PlanOptions& options = {})
      : Plan(exec, Tail{}, convolution, tail, input, options) {}

  /// The convolution alone.
  Plan(const ExecutionSpace& exec, const Convolution& convolution, const TensorSpec& input,
       const PlanOptions& options = {})
      : Plan(exec, Tail{}, convolution, Tail{}, input, options) {}

  /// With steps before the convolution too.
  Plan(const ExecutionSpace& exec, const Tail& head, const Convolution& convolution,
       const Tail& tail, const TensorSpec& input, const PlanOptions& options = {})
      : PlanBase(detail::make_device(exec), head, &convolution, tail, input, options) {}

  /// Steps alone.
  Plan(const ExecutionSpace& exec, const Tail& steps, const TensorSpec& input,
       const PlanOptions& options = {})
      : PlanBase(detail::make_device(exec), Tail{}, nullptr, steps, input, options) {}

  /// The same three, ending with the caller's functor.
  template <class Functor>
  Plan(const ExecutionSpace& exec, const Convolution& convolution,
       const TailWithFunctor<Functor>& tail, const TensorSpec& input,
       const PlanOptions& options = {})
      : Plan(exec, Tail{}, convolution, tail, input, options) {}

  template <class Functor>
  Plan(const ExecutionSpace& exec, const Tail& head, const Convolution& convolution,
       const TailWithFunctor<Functor>& tail, const TensorSpec& input,
       const PlanOptions& options = {})
      : Plan(exec, head, convolution, tail.steps, input, options) {
    end_with(detail::make_functor_pass(exec, tail.functor));
  }

  template <class Functor>
  Plan(const ExecutionSpace& exec, const TailWithFunctor<Functor>& steps, const TensorSpec& input,
       const PlanOptions& options = {})
      : Plan(exec, steps.steps, input, options) {
    end_with(detail::make_functor_pass(exec, steps.functor));
  }

  /// Enqueues the passes on the plan's instance. Neither allocates nor fences.
  /// `x` and `y` are Views or Tensors; `operands` gives a value to each `Input` of the tail.
  template <class X, class Y>
  void execute(const X& x, const Y& y, NamedList<NamedInput> operands = {}) const {
    if constexpr (detail::AnyView<X>) {
      static_assert(detail::rank_of<X> == 4 || detail::rank_of<X> == 5,
                    "voxfuse: the input must have the axes (n, c, d, h, w) or (c, d, h, w).");
    }
    if constexpr (detail::AnyView<Y>) {
      static_assert(detail::is_writable<Y>, "voxfuse: the output cannot be a View of const.");
    }
    if constexpr (detail::AnyView<X> && detail::AnyView<Y>) {
      static_assert(std::is_same_v<detail::ElementOf<X>, detail::ElementOf<Y>>,
                    "voxfuse: the input and the output must have the same element type.");
    }
    enqueue(borrow_checked(x), borrow_checked(y), operands);
  }

 private:
  template <class View>
  static detail::Borrowed borrow_checked(const View& view) {
    if constexpr (detail::AnyView<View>) {
      static_assert(detail::can_reach<ExecutionSpace, View>,
                    "voxfuse: the input and the output must be in memory that the execution "
                    "space can access.");
      return detail::ViewTraits<View>::borrow(view);
    } else {
      static_assert(std::is_same_v<View, Tensor>,
                    "voxfuse: the input and the output must be Kokkos::Views or Tensors.");
      return borrow(view);
    }
  }
};

/// The engines that this build and this device offer, for `PlanOptions::engine`.
template <class ExecutionSpace>
[[nodiscard]] std::vector<std::string> engine_names(const ExecutionSpace& exec) {
  return detail::engine_names(*detail::make_device(exec));
}

}  // namespace voxfuse
