// Functions of values that broadcast, and elements that computed indices name.
#include <algorithm>
#include <voxfuse/error.hpp>

#include "common/text.hpp"
#include "graph/reverse.hpp"

namespace voxfuse {
namespace detail {
namespace {

/// Sources align from their last axes, and are needed whole where they are broadcast.
void crop_broadcast(NodeCrop& crop, const Node& node, bool /*may_wrap*/) {
  const auto* const take = node.as<Take>();
  for (Box& need : crop.needs) {
    const std::size_t missing = node.shape.size() - need.extents.size();
    for (std::size_t axis = 0; axis < need.extents.size(); ++axis) {
      const bool is_indexed = take && &need == crop.needs.data() && axis == take->axis;
      if (need.extents[axis] > 1 && !is_indexed)
        set_range(need, axis, range_of(crop.box, missing + axis));
    }
  }
}

template <class Work>
Lowered as_it_is(const Node& node, const Shape& /*source*/) {
  return node.get<Work>();
}

void check_indices(const Shape& x, const Shape& indices) {
  if (indices.size() != x.size())
    throw Error("indices", text("has shape ", indices, "; it must have as many axes as ", x));
}

Term extreme_share(const Term& dy, const Term& winner, const Term& loser) {
  const Term ties = computed(Function::equal, {winner, loser});
  const Term loses = computed(Function::greater, {loser, winner});
  return computed(Function::where, {loses, dy.number(0), (ties * -0.5 + 1) * dy});
}

Term power_slope(Reverse& back, std::size_t nth) {
  const Term base = back.source(0);
  const Term exponent = back.source(1);
  if (nth == 0) return masked(computed(Function::pow, {base, exponent + -1}) * exponent, exponent);
  return masked(back.result() * base.then("log"), base);
}

/// Nothing where the function is constant in pieces.
std::optional<Term> gradient_of_operand(Reverse& back, std::size_t nth) {
  const Term dy = back.gradient();
  const auto of_first = [&](Function other) { return computed(other, {back.source()}); };
  switch (const Function function = back.node().get<Function>()) {
    case Function::sin:
      return of_first(Function::cos) * dy;
    case Function::cos:
      return -of_first(Function::sin) * dy;
    case Function::tan:
      return (squared(back.result()) + 1) * dy;
    case Function::atan:
      return dy / (squared(back.source()) + 1);
    case Function::maximum:
    case Function::minimum: {
      const std::size_t winner = function == Function::maximum ? nth : 1 - nth;
      const Term first = back.source(winner);
      return extreme_share(dy, first, back.source(1 - winner));
    }
    case Function::pow:
      return power_slope(back, nth) * dy;
    case Function::fmod:
    case Function::remainder: {
      if (nth == 0) return dy;
      const Term dividend = back.source(0);
      const Function rounding = function == Function::fmod ? Function::trunc : Function::floor;
      return -computed(rounding, {dividend / back.source(1)}) * dy;
    }
    case Function::where:
      if (nth == 0) return std::nullopt;
      return nth == 1 ? masked(dy, back.source())
                      : computed(Function::where, {back.source(), dy.number(0), dy});
    default:
      return std::nullopt;
  }
}

void function_backward(Reverse& back) {
  for (std::size_t nth = 0; nth < back.node().sources.size(); ++nth) {
    if (!back.wants(nth)) continue;
    if (const std::optional<Term> gradient = gradient_of_operand(back, nth))
      back.give(nth, *gradient);
  }
}

void take_backward(Reverse& back) {
  if (!back.wants(0)) return;
  const Term dy = back.gradient();
  const std::size_t axis = back.node().get<Take>().axis;
  Shape shape = dy.shape();
  shape[axis] = back.source_shape()[axis];
  const std::vector sources{dy.number(0).expanded(shape).index(), back.source(1).index(),
                            dy.index()};
  const int sums = add_node(dy.nodes(), Scattering{axis, Scatter::add}, sources, shape);
  dy.nodes()[sums].stays_wide = true;
  back.give(0, {dy.graph(), sums});
}

}  // namespace

const NodeKind function_kind{
    .name = "function",
    .crop = crop_broadcast,
    .lower = as_it_is<Function>,
    .settings = [](const Node& node) { return std::string(name_of(node.get<Function>())); },
    .backward = function_backward};
const NodeKind take_kind{.name = "take",
                         .crop = crop_broadcast,
                         .lower = as_it_is<Take>,
                         .settings = [](const Node& node) { return text(node.get<Take>().axis); },
                         .backward = take_backward};
const NodeKind scatter_kind{.name = "scatter",
                            .lower = as_it_is<Scattering>,
                            .moved_axis = [](const Node&, const Shape&, int) { return -1; },
                            .settings =
                                [](const Node& node) {
                                  return text(node.get<Scattering>().axis,
                                              static_cast<int>(node.get<Scattering>().how));
                                }};

}  // namespace detail

Graph::Value Graph::compute(Function function, const std::vector<Value>& operands) {
  if (function < Function::sin || function > Function::where) throw Error("function", "is unknown");
  const std::size_t count = function == Function::where ? 3 : (function > Function::is_nan ? 2 : 1);
  if (operands.size() != count)
    throw Error("operands", detail::text("has ", operands.size(), " values; ",
                                         detail::name_of(function), " takes ", count));
  std::vector<int> sources;
  Shape shape;
  for (const Value& operand : operands) {
    sources.push_back(index_of("operands", operand));
    shape = detail::broadcast_shape("operands", shape, operand.shape());
  }
  const int node = add_node(nodes_, function, sources, shape);
  // These turn a small relative error into a large one.
  if (function <= Function::round || function == Function::fmod || function == Function::remainder)
    detail::keep_wide(nodes_, sources[0]);
  return value_at(node);
}

Graph::Value Graph::take(const Value& x, const Value& indices, int axis) {
  const std::vector sources{index_of("input", x), index_of("indices", indices)};
  const std::size_t along = detail::position_in(x.shape(), axis);
  detail::check_indices(x.shape(), indices.shape());
  Shape others = x.shape();
  others[along] = 1;
  const int node = add_node(nodes_, detail::Take{along}, sources,
                            detail::broadcast_shape("indices", others, indices.shape()));
  detail::keep_wide(nodes_, sources[1]);
  return value_at(node);
}

Graph::Value Graph::scatter(const Value& x, const Value& indices, const Value& updates, int axis,
                            Scatter how) {
  const std::vector sources{index_of("input", x), index_of("indices", indices),
                            index_of("updates", updates)};
  const std::size_t along = detail::position_in(x.shape(), axis);
  detail::check_indices(x.shape(), indices.shape());
  if (detail::broadcast_shape("indices", indices.shape(), updates.shape()) != updates.shape())
    throw Error("indices", detail::text("has shape ", indices.shape(), ", more than the updates' ",
                                        updates.shape()));
  for (std::size_t other = 0; other < updates.shape().size(); ++other) {
    if (updates.shape().size() != x.shape().size() ||
        (other != along && updates.shape()[other] > x.shape()[other]))
      throw Error("updates", detail::text("has shape ", updates.shape(),
                                          ", which does not lie within ", x.shape()));
  }
  const int node = add_node(nodes_, detail::Scattering{along, how}, sources, x.shape());
  detail::keep_wide(nodes_, sources[1]);
  return value_at(node);
}

}  // namespace voxfuse
