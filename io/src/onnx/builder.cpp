#include "onnx/builder.hpp"

#include <Kokkos_Core.hpp>
#include <algorithm>

namespace voxfuse::io::detail::onnx {
namespace {

constexpr const char* out_of_proportion =
    " is out of all proportion to the model's weights and inputs";

template <class T>
Tensor copy_to_view(const Constant& constant) {
  const Kokkos::View<T*, Kokkos::HostSpace> view(
      Kokkos::view_alloc(Kokkos::WithoutInitializing, std::string("voxfuse::io::weights")),
      static_cast<std::size_t>(constant.size()));
  if (const T* values = constant.data<T>()) {
    std::copy_n(values, constant.size(), view.data());
  } else {
    for (std::int64_t i = 0; i < constant.size(); ++i) view(i) = static_cast<T>(constant.real(i));
  }
  return Tensor(view).reshaped(constant.shape());
}

}  // namespace

const Shape& shape_of(const Value& value) {
  const auto* constant = std::get_if<Constant>(&value);
  return constant != nullptr ? constant->shape() : std::get<Variable>(value).shape;
}

bool holds_wholes(const Value& value) {
  const auto* constant = std::get_if<Constant>(&value);
  return constant != nullptr ? !is_real(constant->kind()) : std::get<Variable>(value).whole;
}

AxisList inverse(const AxisList& order) {
  AxisList result(order.size());
  for (std::size_t axis = 0; axis < order.size(); ++axis) result[order[axis]] = axis;
  return result;
}

Axes named_axes(const AxisList& axes, std::size_t rank) {
  if (rank > most_step_axes) refuse("it is not supported on " + std::to_string(rank) + " axes");
  Axes names;
  for (const std::size_t axis : axes) {
    names.list.push_back(static_cast<Axis>(axis < 2 ? axis : axis + most_step_axes - rank));
  }
  return names;
}

// Exporters compute masks and grids of an input's size, and a few copies of each weight.
Builder::Builder(std::int64_t elements)
    : allowance_((1 << 24) + 32 * elements), longest_axis_((1 << 20) + 32 * elements) {}

Variable Builder::adopt(const Graph::Value& value, bool whole) {
  if (!name_.empty()) graph_.set_name(value, name_);
  return {value, serials_++, shape_from(extents_of(value.shape())), {}, whole};
}

Graph::Value Builder::settled(const Value& value) {
  const Variable x = variable(value);
  const Shape before = x.order.empty() ? x.shape : permuted(x.shape, inverse(x.order));
  Graph::Value result = x.stored;
  if (before != result.shape()) result = adopt(graph_.reshape(result, before)).stored;
  if (x.order.empty()) return result;
  return adopt(graph_.transpose(result, {x.order.begin(), x.order.end()})).stored;
}

Variable Builder::variable(const Value& value) {
  const auto* constant = std::get_if<Constant>(&value);
  if (constant == nullptr) return std::get<Variable>(value);
  Variable result =
      adopt(graph_.constant(tensor(constant->reshaped(with_rank(constant->shape(), 1)))),
            holds_wholes(value));
  result.shape = constant->shape();
  return result;
}

Tensor Builder::tensor(const Constant& constant) {
  spend(constant.size());
  return constant.kind() == Kind::float32 ? copy_to_view<float>(constant)
                                          : copy_to_view<double>(constant);
}

Variable Builder::pointwise(const Value& x, const Tail& steps) {
  const Variable given = variable(x);
  Graph::Value stored = given.stored;
  if (stored.shape().empty() || stored.shape().size() > most_step_axes) {
    stored = adopt(graph_.reshape(stored, {1, 1, stored.shape().elements()})).stored;
  }
  Variable result = adopt(graph_.apply(stored, steps), given.whole);
  result.shape = given.shape;
  result.order = given.order;
  return result;
}

void Builder::spend(std::int64_t elements) {
  if (elements > allowance_) {
    refuse("a constant of " + std::to_string(elements) + " elements" + out_of_proportion);
  }
  allowance_ -= elements;
}

void Builder::check_growth(const Shape& before, const Shape& after) const {
  for (std::size_t axis = 0; axis < after.size(); ++axis) {
    if (after[axis] <= std::max(before[axis], longest_axis_)) continue;
    refuse("the shape " + to_string(after) + out_of_proportion);
  }
}

Constant Builder::allocate(Kind kind, const Shape& shape) {
  spend(shape.elements());
  return {kind, shape};
}

Variable Builder::noted(Variable result, Origin origin) {
  origins_.emplace(result.serial, std::pair(result, std::move(origin)));
  return result;
}

const Origin* Builder::origin_of(const Value& value) const {
  const auto* x = std::get_if<Variable>(&value);
  const auto found = x == nullptr ? origins_.end() : origins_.find(x->serial);
  return found != origins_.end() && found->second.first == *x ? &found->second.second : nullptr;
}

}  // namespace voxfuse::io::detail::onnx
