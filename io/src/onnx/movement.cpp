#include "onnx/movement.hpp"

#include <algorithm>
#include <optional>

namespace voxfuse::io::detail::onnx {
namespace {

Constant concat_constants(Builder& builder, const Values& parts, const Shape& shape,
                          std::size_t axis) {
  Constant result = builder.allocate(std::get<Constant>(parts.front()).kind(), shape);
  const std::int64_t row = elements_between(shape, axis, shape.size());
  std::int64_t first = 0;
  for (const Value& value : parts) {
    const auto& part = std::get<Constant>(value);
    const std::int64_t length = elements_between(part.shape(), axis, shape.size());
    for (std::int64_t i = 0; i < part.size(); ++i) {
      result.set_from(i / length * row + first + i % length, part, i);
    }
    first += length;
  }
  return result;
}

Constant repeat_constant(Builder& builder, const Constant& x, const Shape& shape) {
  const Shape strides = strides_of(x.shape());
  return builder.rearranged(x, shape, [&](std::int64_t position) {
    std::int64_t offset = 0;
    for (std::size_t axis = shape.size(); axis-- > 0; position /= shape[axis]) {
      offset += position % shape[axis] % x.shape()[axis] * strides[axis];
    }
    return offset;
  });
}

Value repeat_variable(Builder& builder, const Value& x, const Shape& shape) {
  Pad how{.before = shape, .after = shape, .mode = PaddingMode::circular};
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    how.before[axis] = 0;
    how.after[axis] -= shape_of(x)[axis];
  }
  return pad(builder, x, how);
}

/// 0 unless the positions are evenly spaced and differ.
std::int64_t step_between(const Integers& positions) {
  if (positions.size() < 2) return 1;
  const std::int64_t step = positions[1] - positions[0];
  const auto is_other = [&](std::int64_t left, std::int64_t right) { return right - left != step; };
  return std::ranges::adjacent_find(positions, is_other) == positions.end() ? step : 0;
}

/// Whether `part` is the elements of `x` from `start` on, along an axis.
bool is_slice_of(const Builder& builder, const Value& part, const Variable& x, std::size_t axis,
                 std::int64_t start) {
  const auto is_x = [&](const Value& value) {
    return !is_known(value) && std::get<Variable>(value) == x;
  };
  const Origin* origin = builder.origin_of(part);
  return is_x(part) ||
         (origin != nullptr && origin->op == "slice" && origin->axes == AxisList{axis} &&
          is_x(origin->operands[0]) && std::get<Constant>(origin->operands[1]).whole(0) == start);
}

/// PyTorch's older exporter writes circular padding as a tensor between its own ends. As a pad, it
/// can move into the next convolution.
std::optional<Value> as_circular_pad(Builder& builder, const Values& parts, std::size_t axis) {
  for (std::size_t middle = 0; axis >= 2 && middle < 2; ++middle) {
    const auto* x = std::get_if<Variable>(&parts[middle]);
    if (x == nullptr || parts.size() > middle + 2) continue;
    const std::int64_t before = middle == 1 ? shape_of(parts.front())[axis] : 0;
    const std::int64_t after = middle + 1 < parts.size() ? shape_of(parts.back())[axis] : 0;
    if (before > 0 && !is_slice_of(builder, parts.front(), *x, axis, x->shape[axis] - before)) {
      continue;
    }
    if (after > 0 && !is_slice_of(builder, parts.back(), *x, axis, 0)) continue;
    const Shape none = shape_from(Integers(x->shape.size(), 0));
    return pad(
        builder, *x,
        {with_extent(none, axis, before), with_extent(none, axis, after), PaddingMode::circular});
  }
  return std::nullopt;
}

}  // namespace

AxisList pending_order(const Value& x) {
  const auto* variable = std::get_if<Variable>(&x);
  return variable == nullptr ? AxisList{} : variable->order;
}

Shape joined(const Shape& shape, const Integers& classes) {
  Shape result;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (axis == 0 || classes[axis] != classes[axis - 1]) result.push_back(1);
    result[result.size() - 1] *= shape[axis];
  }
  return result;
}

FewAxes few_axes_around(const Shape& shape, std::size_t axis) {
  Integers extents = extents_of(shape);
  // The smallest neighbours are joined first, because an extent has its limits too.
  while (extents.size() > most_step_axes) {
    const auto joint = [&](std::size_t i) { return extents[i] * extents[i + 1]; };
    std::size_t best = axis < 2 ? axis + 1 : 0;
    for (std::size_t i = 0; i + 1 < extents.size(); ++i) {
      if (i != axis && i + 1 != axis && joint(i) < joint(best)) best = i;
    }
    extents[best + 1] = joint(best);
    extents.erase(extents.begin() + static_cast<std::ptrdiff_t>(best));
    if (best < axis) --axis;
  }
  return {shape_from(extents), axis};
}

Value reshape(Builder& builder, const Value& x, const Shape& shape) {
  if (shape == shape_of(x)) return x;
  if (shape.elements() != shape_of(x).elements()) {
    refuse("the shape " + to_string(shape_of(x)) + " cannot become " + to_string(shape));
  }
  if (const auto* constant = std::get_if<Constant>(&x)) return constant->reshaped(shape);
  Variable result = std::get<Variable>(x);
  if (!result.order.empty()) result = builder.adopt(builder.settled(x));
  result.shape = shape;
  return result;
}

Value transpose(Builder& builder, const Value& x, const AxisList& order) {
  if (std::is_sorted(order.begin(), order.end())) return x;
  const Shape shape = permuted(shape_of(x), order);
  if (const auto* constant = std::get_if<Constant>(&x)) {
    const Shape strides = permuted(strides_of(constant->shape()), order);
    return builder.rearranged(*constant, shape,
                              [&](std::int64_t i) { return strided_offset(i, shape, strides); });
  }
  Variable result = std::get<Variable>(x);
  AxisList both = order;
  if (!result.order.empty()) {
    for (std::size_t& axis : both) axis = result.order[axis];
  }
  result.order = std::is_sorted(both.begin(), both.end()) ? AxisList{} : both;
  result.shape = shape;
  return result;
}

Value slice(Builder& builder, const Value& x, std::size_t axis, std::int64_t start,
            std::int64_t count, std::int64_t step) {
  if (count <= 1) step = 1;
  if (count == shape_of(x)[axis] && step == 1) return x;
  const Shape shape = with_extent(shape_of(x), axis, count);
  if (const auto* constant = std::get_if<Constant>(&x)) {
    Shape strides = strides_of(constant->shape());
    const std::int64_t first = start * strides[axis];
    strides[axis] *= step;
    return builder.rearranged(*constant, shape, [&](std::int64_t i) {
      return first + strided_offset(i, shape, strides);
    });
  }
  if (count == 0) return Constant(kind_of(x), shape);
  Variable part = builder.adopt(
      builder.graph().slice(builder.settled(x), static_cast<int>(axis), start, count, step));
  if (step != 1) return part;
  return builder.noted(part, {"slice", {x, Constant::list({start})}, {axis}});
}

Value gather(Builder& builder, const Value& x, std::size_t axis, const Integers& positions) {
  // Exporters move the axis to the front and back again, which then costs nothing.
  if (const AxisList order = pending_order(x); !order.empty()) {
    const Value as_stored = transpose(builder, x, inverse(order));
    return transpose(builder, gather(builder, as_stored, order[axis], positions), order);
  }
  const std::int64_t count = std::ssize(positions);
  if (const std::int64_t step = step_between(positions); step != 0) {
    return slice(builder, x, axis, count > 0 ? positions.front() : 0, count, step);
  }
  const Shape shape = with_extent(shape_of(x), axis, count);
  if (const auto* constant = std::get_if<Constant>(&x)) {
    const std::int64_t run = elements_between(shape, axis + 1, shape.size());
    const std::int64_t extent = constant->shape()[axis];
    return builder.rearranged(*constant, shape, [&](std::int64_t i) {
      return (i / run / count * extent + positions[i / run % count]) * run + i % run;
    });
  }
  const FewAxes few = few_axes_around(shape_of(x), axis);
  const Graph::Value picked = builder.graph().gather(
      builder.settled(reshape(builder, x, few.shape)), static_cast<int>(few.axis), positions);
  return reshape(builder, builder.adopt(picked), shape);
}

Value concat(Builder& builder, const Values& parts, std::size_t axis) {
  Shape shape = with_extent(shape_of(parts.front()), axis, 0);
  const Shape others = shape;
  Values filled;
  for (const Value& part : parts) {
    const Shape& given = shape_of(part);
    if (given.size() != shape.size() || with_extent(given, axis, 0) != others) {
      refuse("the shapes " + to_string(shape_of(parts.front())) + " and " + to_string(given) +
             " differ in more than axis " + std::to_string(axis));
    }
    shape = with_extent(shape, axis, shape[axis] + given[axis]);
    if (given[axis] > 0) filled.push_back(part);
  }
  if (filled.size() <= 1) return filled.empty() ? parts.front() : filled.front();
  if (std::ranges::all_of(filled, is_known)) return concat_constants(builder, filled, shape, axis);
  if (const std::optional<Value> wrapped = as_circular_pad(builder, filled, axis)) return *wrapped;
  std::vector<Graph::Value> nodes;
  const FewAxes few = few_axes_around(shape, axis);
  for (const Value& part : filled) {
    const Shape own = with_extent(few.shape, few.axis, shape_of(part)[axis]);
    nodes.push_back(builder.settled(reshape(builder, part, own)));
  }
  const Graph::Value all = builder.graph().concat(nodes, static_cast<int>(few.axis));
  return reshape(builder, builder.adopt(all), shape);
}

Value pad(Builder& builder, const Value& x, const Pad& how) {
  if (shape_of(x).size() <= most_step_axes) {
    return builder.adopt(builder.graph().pad(builder.settled(x), how));
  }
  Value result = x;
  for (std::size_t axis = 0; axis < how.before.size(); ++axis) {
    if (how.before[axis] == 0 && how.after[axis] == 0) continue;
    const Shape shape = shape_of(result);
    const FewAxes few = few_axes_around(shape, axis);
    Pad one{{0, 0, 0, 0, 0}, {0, 0, 0, 0, 0}, how.mode, how.value};
    one.before[few.axis] = how.before[axis];
    one.after[few.axis] = how.after[axis];
    result = pad(builder, reshape(builder, result, few.shape), one);
    result = reshape(builder, result, with_extent(shape, axis, shape_of(result)[few.axis]));
  }
  return result;
}

Value repeat(Builder& builder, const Value& x, const Shape& shape) {
  Value source = reshape(builder, x, with_rank(shape_of(x), shape.size()));
  const Shape from = shape_of(source);
  if (from == shape) return source;
  if (shape.elements() == 0) return Constant(kind_of(x), shape);
  if (const auto* constant = std::get_if<Constant>(&source)) {
    return repeat_constant(builder, *constant, shape);
  }
  builder.allowance().check_growth(from, shape);
  Value result = repeat_variable(builder, source, shape);
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (from[axis] != 1 && from[axis] != shape[axis]) return result;
  }
  return builder.noted(std::get<Variable>(result), {"broadcast", {source}});
}

Value unrepeated(const Builder& builder, const Value& x) {
  const Origin* origin = builder.origin_of(x);
  return origin != nullptr && origin->op == "broadcast" ? origin->operands.front() : x;
}

}  // namespace voxfuse::io::detail::onnx
