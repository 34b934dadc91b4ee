#include "common/pieces.hpp"

#include <iterator>
#include <voxfuse/error.hpp>

namespace voxfuse::io::detail {
namespace {

Shape without_unit_axes(const Shape& shape) {
  Shape longer;
  std::copy_if(shape.begin(), shape.end(), std::back_inserter(longer),
               [](std::int64_t extent) { return extent != 1; });
  return longer;
}

}  // namespace

void check_box(const std::string& what, const Box& box, const Shape& shape) {
  bool inside = box.start.size() == shape.size() && box.extents.size() == shape.size();
  for (std::size_t axis = 0; inside && axis < shape.size(); ++axis) {
    inside = box.start[axis] >= 0 && box.extents[axis] >= 0 &&
             box.extents[axis] <= shape[axis] - box.start[axis];
  }
  if (inside) return;
  throw Error(what, "has shape " + to_string(shape) + ", which holds no box of " +
                        to_string(box.extents) + " at " + to_string(box.start));
}

bool differ_in_unit_axes(const Shape& one, const Shape& other) {
  return without_unit_axes(one) == without_unit_axes(other);
}

Box with_axes_of(const Shape& to, const Box& box, const Shape& from) {
  Box result = all_of(to);
  std::size_t source = 0;
  for (std::size_t axis = 0; axis < to.size(); ++axis) {
    if (to[axis] == 1) continue;
    while (from[source] == 1) ++source;
    result.start[axis] = box.start[source];
    result.extents[axis] = box.extents[source++];
  }
  return result;
}

Shape with_rank(const Shape& shape, std::size_t rank) {
  Shape longer;
  while (longer.size() + shape.size() < rank) longer.push_back(1);
  for (const std::int64_t extent : shape) longer.push_back(extent);
  return longer;
}

Shape with_axis_moved(Shape shape, std::size_t from, std::size_t to) {
  for (; from < to; ++from) std::swap(shape[from], shape[from + 1]);
  for (; from > to; --from) std::swap(shape[from], shape[from - 1]);
  return shape;
}

}  // namespace voxfuse::io::detail
