#include "onnx/statistics.hpp"

#include <algorithm>
#include <cmath>
#include <type_traits>

#include "onnx/algebra.hpp"
#include "onnx/movement.hpp"

namespace voxfuse::io::detail::onnx {
namespace {

Shape reduced_shape(Shape shape, const AxisList& axes) {
  for (const std::size_t axis : axes) shape[axis] = 1;
  return shape;
}

/// A sum or a product of integers wraps around.
template <class T>
T accumulated(Reduction how, T so_far, T value) {
  if (how == Reduction::max) return std::isnan(value) ? value : std::max(so_far, value);
  if (how == Reduction::min) return std::isnan(value) ? value : std::min(so_far, value);
  using Ring = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;
  const auto left = static_cast<Ring>(so_far);
  const auto right = static_cast<Ring>(value);
  return static_cast<T>(how == Reduction::product ? left * right : left + right);
}

/// The reduction of no elements.
double identity_of(Reduction how, Kind kind) {
  const Range all = is_real(kind) ? Range{-HUGE_VAL, HUGE_VAL} : range_of(kind);
  if (how == Reduction::max || how == Reduction::logsumexp) return all.low;
  if (how == Reduction::min) return all.high;
  return how == Reduction::product ? 1 : 0;
}

Constant reduce_constant(Builder& builder, const Constant& x, const AxisList& axes, Reduction how) {
  const Shape shape = reduced_shape(x.shape(), axes);
  const Shape strides = strides_of(shape);
  const bool of_reals = is_real(x.kind());
  Constant totals = builder.allocate(of_reals ? Kind::float64 : Kind::int64, shape);
  for (std::int64_t i = 0; i < totals.size(); ++i) totals.set_real(i, identity_of(how, x.kind()));
  builder.allowance().spend(x.size());
  for (std::int64_t i = 0; i < x.size(); ++i) {
    const std::int64_t target = strided_offset(i, x.shape(), strides);
    if (of_reals) {
      totals.set_real(target, accumulated(how, totals.real(target), x.real(i)));
    } else {
      totals.set_whole(target, accumulated(how, totals.whole(target), x.whole(i)));
    }
  }
  if (how == Reduction::mean && totals.size() > 0) {
    const Constant count = Constant::list({x.size() / totals.size()}).reshaped({});
    totals = std::get<Constant>(divide(builder, totals, count));
  }
  return builder.converted(totals, x.kind());
}

Tail reducing(Reduction how, const Axes& axes) {
  switch (how) {
    case Reduction::sum:
      return Tail{}.sum(axes, true);
    case Reduction::mean:
      return Tail{}.mean(axes, true);
    case Reduction::max:
      return Tail{}.max(axes, true);
    case Reduction::min:
      return Tail{}.min(axes, true);
    case Reduction::logsumexp:
      return Tail{}.logsumexp(axes, true);
    default:
      refuse("a product is supported only for constants");
  }
}

/// How many groups of channels `shape` has for each sample, if it falls into `runs` of elements
/// that are such groups. Otherwise 0.
std::int64_t groups_in(const Shape& shape, std::int64_t runs) {
  if (shape.size() < 3 || shape.size() > most_step_axes || runs % shape[0] != 0) return 0;
  return shape[1] % (runs / shape[0]) == 0 ? runs / shape[0] : 0;
}

/// Whether these axes are the voxels of what is stored, in another shape.
bool are_stored_voxels(const Variable& x, const AxisList& axes) {
  const Shape& stored = x.stored.shape();
  const std::size_t first = x.shape.size() - axes.size();
  return x.order.empty() && x.shape != stored && stored.size() > 2 &&
         stored.size() <= most_step_axes && !axes.empty() &&
         axes == axes_between(first, x.shape.size()) && stored.elements() > 0 &&
         elements_between(x.shape, 0, first) == stored[0] * stored[1];
}

}  // namespace

Variable along(Builder& builder, const Value& x, const AxisList& axes,
               const std::function<Tail(const Axes&)>& steps) {
  if (const auto* view = std::get_if<Variable>(&x); view && are_stored_voxels(*view, axes)) {
    // With no reshaping between, the step joins those around it.
    const Shape& shape = view->stored.shape();
    const Variable result =
        along(builder, reshape(builder, x, shape), axes_between(2, shape.size()), steps);
    return std::get<Variable>(reshape(
        builder, result, result.shape == shape ? view->shape : reduced_shape(view->shape, axes)));
  }
  const AxisList order = pending_order(x);
  const Value stored = transpose(builder, x, inverse(order));
  const Shape shape = shape_of(stored);
  Integers named(shape.size());
  for (const std::size_t axis : axes) named[order.empty() ? axis : order[axis]] = 1;
  const Shape few = shape.size() > most_step_axes ? joined(shape, named) : shape;
  if (few.size() > most_step_axes && !order.empty()) {  // the axes may be neighbours once moved
    return along(builder, builder.adopt(builder.settled(x)), axes, steps);
  }
  Integers named_of_few = named;
  if (few != shape) {
    named_of_few.erase(std::unique(named_of_few.begin(), named_of_few.end()), named_of_few.end());
  }
  const auto positions = [](const Integers& flags) {
    AxisList list = axes_between(0, flags.size());
    std::erase_if(list, [&](std::size_t axis) { return flags[axis] == 0; });
    return list;
  };
  const Variable result =
      builder.adopt(builder.graph().apply(builder.settled(reshape(builder, stored, few)),
                                          steps(named_axes(positions(named_of_few), few.size()))));
  const Shape after = result.shape == few ? shape : reduced_shape(shape, positions(named));
  return std::get<Variable>(transpose(builder, reshape(builder, result, after), order));
}

Value reduce(Builder& builder, const Value& x, const AxisList& axes, Reduction how) {
  if (axes.empty()) return x;
  if (shape_of(x).elements() == 0) {
    return reduce_constant(builder, Constant(kind_of(x), shape_of(x)), axes, how);
  }
  if (const auto* constant = std::get_if<Constant>(&x); constant && how != Reduction::logsumexp) {
    return reduce_constant(builder, *constant, axes, how);
  }
  AxisList sorted = axes;
  std::sort(sorted.begin(), sorted.end());
  const bool has_gaps = sorted.back() - sorted.front() >= sorted.size();
  // With their gaps, three axes may leave more runs than a step has axes.
  const bool in_turn = shape_of(x).size() > most_step_axes && sorted.size() > 2 && has_gaps;
  const Value source = in_turn ? reduce(builder, x, {sorted.begin(), sorted.end() - 2}, how) : x;
  const Variable result =
      along(builder, source, {in_turn ? sorted.end() - 2 : sorted.begin(), sorted.end()},
            [&](const Axes& over) { return reducing(how, over); });
  return how == Reduction::mean ? builder.noted(result, {"mean", {x}, sorted}) : result;
}

Value normalize(Builder& builder, const Value& x, const AxisList& axes, double eps) {
  if (shape_of(x).elements() == 0) return x;
  const Variable given = builder.variable(x);
  const std::size_t first = given.shape.size() - axes.size();
  if (given.order.empty() && axes == axes_between(first, given.shape.size())) {
    const std::int64_t runs = elements_between(given.shape, 0, first);
    for (const Shape& shape : {given.stored.shape(), given.shape}) {
      const std::int64_t groups = groups_in(shape, runs);
      if (groups == 0) continue;
      const Tail norm = groups == shape[1] ? Tail{}.instance_norm({.eps = eps})
                                           : Tail{}.group_norm(groups, {.eps = eps});
      const Graph::Value source = builder.settled(reshape(builder, given, shape));
      return reshape(builder, builder.adopt(builder.graph().apply(source, norm)), given.shape);
    }
  }
  return along(builder, given, axes,
               [&](const Axes& over) { return Tail{}.layer_norm(over, {.eps = eps}); });
}

}  // namespace voxfuse::io::detail::onnx
