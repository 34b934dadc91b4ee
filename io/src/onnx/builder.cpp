#include "onnx/builder.hpp"

#include <algorithm>
#include <memory>
#include <voxfuse/detail/host_memory.hpp>
#include <voxfuse/view.hpp>

namespace voxfuse::io::detail::onnx {
namespace {

/// It shares the constant's values if they are stored as T.
template <class T>
Tensor tensor_of(const Constant& constant) {
  if (const T* values = constant.data<T>()) {
    return Tensor(values, row_major(element_type_of<T>(), {constant.size()}), MemoryKind::host,
                  std::make_shared<Constant>(constant))
        .reshaped(constant.shape());
  }
  check_room_for_constant(constant.shape(), sizeof(T));
  // Not a View, as a graph may outlive Kokkos.
  const std::shared_ptr<T[]> values(new T[static_cast<std::size_t>(constant.size())]);
  voxfuse::detail::prefer_huge_pages(values.get(), constant.size() * sizeof(T));
  if (const std::optional<double> same = constant.uniform()) {
    std::fill_n(values.get(), constant.size(), static_cast<T>(*same));
  } else {
    for (std::int64_t i = 0; i < constant.size(); ++i) values[i] = static_cast<T>(constant.real(i));
  }
  return Tensor(values.get(), row_major(element_type_of<T>(), constant.shape()), MemoryKind::host,
                values);
}

}  // namespace

const Shape& shape_of(const Value& value) {
  const auto* constant = std::get_if<Constant>(&value);
  return constant != nullptr ? constant->shape() : std::get<Variable>(value).shape;
}

Kind kind_of(const Value& value) {
  const auto* constant = std::get_if<Constant>(&value);
  return constant != nullptr ? constant->kind() : std::get<Variable>(value).kind;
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

Variable Builder::adopt(const Graph::Value& value) {
  if (!name_.empty()) graph_.set_name(value, name_);
  const Shape shape = shape_from(extents_of(value.shape()));
  allowance_.note(shape.elements());
  return {value, serials_++, shape};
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
      adopt(graph_.constant(tensor(constant->reshaped(with_rank(constant->shape(), 1)))));
  result.shape = constant->shape();
  return result;
}

Tensor Builder::tensor(const Constant& constant) {
  allowance_.spend(constant.size());
  const bool is_wide = constant.kind() == Kind::float64 ||
                       (constant.kind() != Kind::float32 && type_ == ElementType::float64);
  Tensor values = is_wide ? tensor_of<double>(constant) : tensor_of<float>(constant);
  if (constant.name().empty()) return values;
  Tensor& named = weights_[constant.name()];
  if (!named) named = graph_.weight(constant.name(), std::move(values));
  return named.reshaped(constant.shape());
}

Variable Builder::pointwise(const Value& x, const Tail& steps) {
  const Variable given = variable(x);
  Graph::Value stored = given.stored;
  if (stored.shape().empty() || stored.shape().size() > most_step_axes) {
    stored = adopt(graph_.reshape(stored, {1, 1, stored.shape().elements()})).stored;
  }
  Variable result = adopt(graph_.apply(stored, steps));
  result.shape = given.shape;
  result.order = given.order;
  return result;
}

Constant Builder::allocate(Kind kind, const Shape& shape) {
  allowance_.spend(shape.elements());
  return {kind, shape};
}

Constant Builder::fill(const Constant& value, const Shape& shape) {
  allowance_.spend(shape.elements());
  return value.filling(shape);
}

Constant Builder::converted(const Constant& source, Kind kind) {
  if (source.kind() == kind) return source;
  Constant result = allocate(kind, source.is_filled() ? Shape{} : source.shape());
  for (std::int64_t i = 0; i < result.size(); ++i) result.set_from(i, source, i);
  return source.is_filled() ? fill(result, source.shape()) : result;
}

Variable Builder::noted(Variable result, Origin origin) {
  // No spelling has a tensor for a constant, and a note would keep it in memory.
  const auto is_tensor = [](const Value& x) {
    return is_known(x) && !std::get<Constant>(x).is_filled();
  };
  if (std::ranges::any_of(origin.operands, is_tensor)) return result;
  origins_.emplace(result.serial, std::pair(result, std::move(origin)));
  return result;
}

const Origin* Builder::origin_of(const Value& value) const {
  const auto* x = std::get_if<Variable>(&value);
  const auto found = x == nullptr ? origins_.end() : origins_.find(x->serial);
  return found != origins_.end() && found->second.first == *x ? &found->second.second : nullptr;
}

}  // namespace voxfuse::io::detail::onnx
