#include "common/pieces.hpp"

#include <algorithm>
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

/// Steps through the first `axes` of `counts` in row-major order. False after the last.
bool advance(Shape& position, const Shape& counts, std::size_t axes) {
  for (std::size_t axis = axes; axis-- > 0;) {
    if (++position[axis] < counts[axis]) return true;
    position[axis] = 0;
  }
  return false;
}

}  // namespace

Shape filled_shape(std::size_t rank, std::int64_t value) {
  Shape shape;
  std::fill_n(std::back_inserter(shape), rank, value);
  return shape;
}

Box whole_box(const Shape& shape) { return {filled_shape(shape.size(), 0), shape}; }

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
  Box result = whole_box(to);
  std::size_t source = 0;
  for (std::size_t axis = 0; axis < to.size(); ++axis) {
    if (to[axis] == 1) continue;
    while (from[source] == 1) ++source;
    result.start[axis] = box.start[source];
    result.extents[axis] = box.extents[source++];
  }
  return result;
}

std::vector<Box> pieces_of(const Box& box, const Shape& grain, std::int64_t most_grains) {
  if (box.extents.elements() == 0) return {};
  const std::size_t rank = grain.size();
  Shape origin = box.start;
  Shape step = grain;
  Shape counts = grain;
  for (std::size_t axis = rank; axis-- > 0;) {
    origin[axis] -= origin[axis] % grain[axis];
    const std::int64_t span = box.start[axis] + box.extents[axis] - origin[axis];
    const std::int64_t grains = (span - 1) / grain[axis] + 1;
    const std::int64_t taken = std::clamp<std::int64_t>(most_grains, 1, grains);
    most_grains /= taken;
    step[axis] *= taken;
    counts[axis] = (grains - 1) / taken + 1;
  }

  std::vector<Box> pieces;
  Shape position = filled_shape(rank, 0);
  do {
    Box& piece = pieces.emplace_back(box);
    for (std::size_t axis = 0; axis < rank; ++axis) {
      const std::int64_t begin = origin[axis] + position[axis] * step[axis];
      const std::int64_t end = std::min(begin + step[axis], box.start[axis] + box.extents[axis]);
      piece.start[axis] = std::max(begin, box.start[axis]);
      piece.extents[axis] = end - piece.start[axis];
    }
  } while (advance(position, counts, rank));
  return pieces;
}

void for_each_run(const Box& whole, const Box& part, const std::function<void(const Run&)>& visit) {
  if (part.extents.elements() == 0) return;
  const std::size_t rank = part.extents.size();
  Run run{.in_whole = 0, .in_part = 0, .count = 1};
  std::size_t outer_axes = rank;
  for (bool is_full = true; is_full && outer_axes > 0;) {
    run.count *= part.extents[--outer_axes];
    is_full = part.extents[outer_axes] == whole.extents[outer_axes];
  }
  Shape position = filled_shape(rank, 0);
  do {
    run.in_whole = 0;
    for (std::size_t axis = 0; axis < rank; ++axis) {
      run.in_whole = run.in_whole * whole.extents[axis] + part.start[axis] - whole.start[axis] +
                     position[axis];
    }
    visit(run);
    run.in_part += run.count;
  } while (advance(position, part.extents, outer_axes));
}

}  // namespace voxfuse::io::detail
