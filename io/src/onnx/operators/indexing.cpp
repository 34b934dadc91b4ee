// Operators that read or write the elements that constant indices name.
#include <algorithm>
#include <optional>
#include <utility>

#include "onnx/call.hpp"
#include "onnx/movement.hpp"
#include "onnx/operator.hpp"

namespace voxfuse::io::detail::onnx {
namespace {

/// A negative index counts from the end.
std::int64_t position_along(const Shape& shape, std::size_t axis, std::int64_t index) {
  if (index < -shape[axis] || index >= shape[axis]) {
    refuse("there is no index " + std::to_string(index) + " along axis " + std::to_string(axis) +
           " of " + to_string(shape));
  }
  return index < 0 ? index + shape[axis] : index;
}

/// Points on the first `depth` axes of a tensor, one after another.
struct Points {
  Integers indices;
  std::size_t depth;
};

/// Those of the second input, on the first.
Points listed_points(const Call& call) {
  const Shape& shape = call.shape();
  const Shape& listing = call.constant(1).shape();
  const auto depth = static_cast<std::size_t>(listing.empty() ? 0 : listing[listing.size() - 1]);
  if (depth < 1 || depth > shape.size()) refuse("its indices do not suit " + to_string(shape));
  Integers indices = call.constant(1).wholes();
  for (std::size_t i = 0; i < indices.size(); ++i) {
    indices[i] = position_along(shape, i % depth, indices[i]);
  }
  return {std::move(indices), depth};
}

/// With `middle` in place of the axes from `first` up to `last`.
Shape spliced(const Shape& shape, std::size_t first, std::size_t last, const Shape& middle) {
  Integers extents(shape.begin(), shape.begin() + first);
  extents.insert(extents.end(), middle.begin(), middle.end());
  extents.insert(extents.end(), shape.begin() + last, shape.end());
  return shape_from(extents);
}

void translate_gather(Call& call) {
  const std::size_t axis = call.axis(0);
  const Shape& shape = call.shape();
  Integers indices = call.constant(1).wholes();
  for (std::int64_t& index : indices) index = position_along(shape, axis, index);
  call.give(reshape(call.builder, gather(call.builder, call.input(0), axis, indices),
                    spliced(shape, axis, axis + 1, call.constant(1).shape())));
}

/// The positions along each axis, if the points are all their combinations in row-major order.
std::optional<std::vector<Integers>> grid_of(const Points& points, const Shape& listing) {
  if (listing.size() != points.depth || points.indices.empty()) return {};
  std::vector<Integers> grid(points.depth);
  for (std::size_t axis = 0; axis < points.depth; ++axis) {
    const auto index_of = [&](std::int64_t point) {
      return points.indices[point * points.depth + axis];
    };
    const std::int64_t run = elements_between(listing, axis + 1, points.depth);
    for (std::int64_t i = 0; i < listing[axis]; ++i) grid[axis].push_back(index_of(i * run));
    for (std::int64_t point = 0, count = listing.elements(); point < count; ++point) {
      if (index_of(point) != grid[axis][point / run % listing[axis]]) return {};
    }
  }
  return grid;
}

/// As exporters write indexing by lists, and the resizes for which they do not use Resize.
void translate_gather_points(Call& call) {
  Builder& builder = call.builder;
  const Shape& shape = call.shape();
  const Points points = listed_points(call);
  const Shape& given = call.constant(1).shape();
  const Shape listing = without_axes(given, {given.size() - 1});
  Value x = call.input(0);
  if (const auto grid = grid_of(points, listing)) {
    for (std::size_t axis = 0; axis < points.depth; ++axis) {
      x = gather(builder, x, axis, (*grid)[axis]);
    }
    return call.give(x);
  }
  Integers offsets(points.indices.size() / points.depth);
  for (std::size_t i = 0; i < points.indices.size(); ++i) {
    std::int64_t& offset = offsets[i / points.depth];
    offset = offset * shape[i % points.depth] + points.indices[i];
  }
  const Shape rows = spliced(shape, 0, points.depth, {elements_between(shape, 0, points.depth)});
  call.give(reshape(builder, gather(builder, reshape(builder, x, rows), 0, offsets),
                    spliced(shape, 0, points.depth, listing)));
}

/// `x` with `part` in place of the box that begins at `corner`, along the axes from `axis` on.
Value pasted(Builder& builder, const Value& x, const Value& part, const Integers& corner,
             std::size_t axis = 0) {
  if (axis == corner.size()) return part;
  const std::int64_t count = shape_of(part)[axis];
  const std::int64_t end = corner[axis] + count;
  const Value middle = slice(builder, x, axis, corner[axis], count);
  return concat(
      builder,
      {slice(builder, x, axis, 0, corner[axis]), pasted(builder, middle, part, corner, axis + 1),
       slice(builder, x, axis, end, shape_of(x)[axis] - end)},
      axis);
}

/// As exporters write an assignment to a slice.
void translate_scatter(Call& call) {
  const Shape& shape = call.shape();
  const auto [indices, depth] = listed_points(call);
  if (indices.empty()) return call.give(call.input(0));
  Integers corner(depth);
  Shape box = shape;
  for (std::size_t axis = 0; axis < depth; ++axis) {
    corner[axis] = indices[axis];
    box[axis] =
        std::max<std::int64_t>(indices[indices.size() - depth + axis] - corner[axis], 0) + 1;
  }
  bool fills = std::cmp_equal(elements_between(box, 0, depth), indices.size() / depth);
  for (std::size_t i = 0; fills && i < indices.size(); ++i) {
    const std::size_t axis = i % depth;
    const auto steps =
        static_cast<std::int64_t>(i / depth) / elements_between(box, axis + 1, depth);
    fills = indices[i] == corner[axis] + steps % box[axis];
  }
  if (!fills) refuse("its indices must fill a box in order, as those of a slice with step 1 do");
  call.give(pasted(call.builder, call.input(0), reshape(call.builder, call.input(2), box), corner));
}

}  // namespace

Operators indexing_operators() {
  return {
      {"Gather", "vc", translate_gather, {"axis"}},
      {"GatherND", "vc", translate_gather_points, {one_of("batch_dims", {"0"})}},
      {"ScatterND", "vcv", translate_scatter, {one_of("reduction", {"none"})}},
  };
}

}  // namespace voxfuse::io::detail::onnx
