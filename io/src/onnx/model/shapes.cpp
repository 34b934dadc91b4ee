#include "onnx/model/shapes.hpp"

#include <algorithm>
#include <numeric>
#include <stdexcept>

#include "common/text.hpp"

namespace voxfuse::io::detail::onnx {

void refuse(const std::string& problem) { throw std::runtime_error(problem); }

std::string listed(const Integers& values) {
  Names texts;
  for (const std::int64_t value : values) texts.push_back(std::to_string(value));
  return '(' + join(texts) + ')';
}

std::int64_t product(std::int64_t left, std::int64_t right) {
  if (left < 0 || right < 0 || (right > 0 && left > most_elements / right)) {
    refuse("an extent of " + std::to_string(left) + " times " + std::to_string(right) +
           " is out of range");
  }
  return left * right;
}

Shape shape_from(const Integers& extents) {
  const auto bad = [&](const std::string& how) { refuse("the shape " + listed(extents) + how); };
  if (extents.size() > Shape::max_rank) {
    bad(" has more than " + std::to_string(Shape::max_rank) + " axes");
  }
  Shape shape;
  std::int64_t room = most_elements;
  for (const std::int64_t extent : extents) {
    if (extent < 0) bad(" has a negative extent");
    room /= std::max<std::int64_t>(extent, 1);
    if (room == 0) bad(" has too many elements");
    shape.push_back(extent);
  }
  return shape;
}

Integers extents_of(const Shape& shape) { return {shape.begin(), shape.end()}; }

std::int64_t elements_between(const Shape& shape, std::size_t first, std::size_t last) {
  return std::accumulate(shape.begin() + first, shape.begin() + last, std::int64_t{1}, product);
}

std::size_t axis_from(std::int64_t axis, std::size_t rank) {
  const auto count = static_cast<std::int64_t>(rank);
  if (axis < -count || axis >= count) {
    refuse("there is no axis " + std::to_string(axis) + " among " + std::to_string(rank));
  }
  return static_cast<std::size_t>(axis < 0 ? axis + count : axis);
}

AxisList axes_from(const Integers& axes, std::size_t rank) {
  AxisList list;
  for (const std::int64_t given : axes) {
    const std::size_t axis = axis_from(given, rank);
    if (has_axis(list, axis)) refuse("the axes " + listed(axes) + " name one twice");
    list.push_back(axis);
  }
  return list;
}

AxisList axes_between(std::size_t first, std::size_t last) {
  AxisList axes;
  for (std::size_t axis = first; axis < last; ++axis) axes.push_back(axis);
  return axes;
}

bool has_axis(const AxisList& axes, std::size_t axis) {
  return std::find(axes.begin(), axes.end(), axis) != axes.end();
}

Shape with_extent(const Shape& shape, std::size_t axis, std::int64_t extent) {
  Integers extents = extents_of(shape);
  extents[axis] = extent;
  return shape_from(extents);
}

Shape broadcast(const Shape& left, const Shape& right) {
  Integers extents = extents_of(with_rank(left, right.size()));
  const Shape other = with_rank(right, left.size());
  for (std::size_t axis = 0; axis < extents.size(); ++axis) {
    if (extents[axis] == 1) extents[axis] = other[axis];
    if (other[axis] != 1 && other[axis] != extents[axis]) {
      refuse("the shapes " + to_string(left) + " and " + to_string(right) + " do not broadcast");
    }
  }
  return shape_from(extents);
}

Shape permuted(const Shape& shape, const AxisList& order) {
  Shape result;
  for (const std::size_t axis : order) result.push_back(shape[axis]);
  return result;
}

Shape spliced(const Shape& shape, std::size_t first, std::size_t last, const Shape& middle) {
  Integers extents(shape.begin(), shape.begin() + first);
  extents.insert(extents.end(), middle.begin(), middle.end());
  extents.insert(extents.end(), shape.begin() + last, shape.end());
  return shape_from(extents);
}

Shape without_axes(const Shape& shape, const AxisList& axes) {
  Shape result;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (!has_axis(axes, axis)) result.push_back(shape[axis]);
  }
  return result;
}

Shape strides_of(const Shape& shape) {
  Shape strides = shape;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    strides[axis] = shape[axis] == 1 ? 0 : elements_between(shape, axis + 1, shape.size());
  }
  return strides;
}

}  // namespace voxfuse::io::detail::onnx
