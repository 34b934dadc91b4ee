// Operators that read or write the elements that indices name.
#include <cmath>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "onnx/algebra.hpp"
#include "onnx/assignment.hpp"
#include "onnx/call.hpp"
#include "onnx/choices.hpp"
#include "onnx/model/operator.hpp"
#include "onnx/movement.hpp"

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

Value taken(Call& call, const Value& x, const Value& indices) {
  Builder& builder = call.builder;
  const std::size_t axis = call.axis(0);
  if (holds_wholes(call.input(0))) call.check_indices(call.shape()[axis]);
  return builder.adopt(
      builder.graph().take(builder.settled(x), builder.settled(indices), static_cast<int>(axis)));
}

/// The axes of the indices take the place of one of the data.
void gather_computed(Call& call) {
  Builder& builder = call.builder;
  const std::size_t axis = call.axis(0);
  const Shape& shape = call.shape();
  const Shape listed = with_rank(shape_of(call.input(1)), 1);
  const Shape table = spliced(shape, axis + 1, axis + 1, with_rank({}, listed.size() - 1));
  const Shape indices = spliced(with_rank({}, shape.size()), axis, axis + 1, listed);
  const Value result =
      taken(call, reshape(builder, call.input(0), table), reshape(builder, call.input(1), indices));
  call.give(reshape(builder, result, spliced(shape, axis, axis + 1, shape_of(call.input(1)))));
}

void translate_gather(Call& call) {
  if (!is_known(call.input(1))) return gather_computed(call);
  const std::size_t axis = call.axis(0);
  const Shape& shape = call.shape();
  Integers indices = call.constant(1).wholes();
  for (std::int64_t& index : indices) index = position_along(shape, axis, index);
  call.give(reshape(call.builder, gather(call.builder, call.input(0), axis, indices),
                    spliced(shape, axis, axis + 1, call.constant(1).shape())));
}

/// The positions along each axis, if the points are all their combinations in row-major order, with
/// so many along each.
std::optional<Grid> grid_of(const Points& points, const Integers& counts) {
  const std::int64_t all = std::ssize(points.indices) / static_cast<std::int64_t>(points.depth);
  if (counts.size() != points.depth || all == 0) return {};
  Grid grid(points.depth);
  std::int64_t run = all;
  for (std::size_t axis = 0; axis < points.depth; ++axis) {
    const auto index_of = [&](std::int64_t point) {
      return points.indices[point * points.depth + axis];
    };
    if (run % counts[axis] != 0) return {};
    run /= counts[axis];
    for (std::int64_t i = 0; i < counts[axis]; ++i) grid[axis].push_back(index_of(i * run));
    for (std::int64_t point = 0; point < all; ++point) {
      if (index_of(point) != grid[axis][point / run % counts[axis]]) return {};
    }
  }
  return run == 1 ? std::optional(grid) : std::nullopt;
}

Integers distinct_counts(const Points& points) {
  std::vector<std::set<std::int64_t>> seen(points.depth);
  for (std::size_t i = 0; i < points.indices.size(); ++i) {
    seen[i % points.depth].insert(points.indices[i]);
  }
  Integers counts;
  for (const auto& positions : seen) counts.push_back(std::ssize(positions));
  return counts;
}

/// The elements that a node's indices name, as a grid in its first input under another shape.
struct Selection {
  Shape view;
  Grid grid;
  Shape listed;  ///< the shape that they have in the model
};

/// Of GatherND and ScatterND. Points that are no grid become one along their axes joined.
Selection selected_points(const Call& call) {
  const Shape& shape = call.shape();
  const Points points = listed_points(call);
  const Shape& given = call.constant(1).shape();
  const Shape listing = without_axes(given, {given.size() - 1});
  const Shape listed = spliced(shape, 0, points.depth, listing);
  std::optional<Grid> grid = grid_of(points, extents_of(listing));
  if (!grid) grid = grid_of(points, distinct_counts(points));
  if (grid) return {shape, *grid, listed};
  Integers offsets(points.indices.size() / points.depth);
  for (std::size_t i = 0; i < points.indices.size(); ++i) {
    std::int64_t& offset = offsets[i / points.depth];
    offset = offset * shape[i % points.depth] + points.indices[i];
  }
  const Shape rows = spliced(shape, 0, points.depth, {elements_between(shape, 0, points.depth)});
  return {rows, Grid(1, offsets), listed};
}

const Shape& shape_of_elements(const Call& call) {
  const Shape& shape = call.shape();
  const Shape& listed = shape_of(call.input(1));
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (listed.size() != shape.size() || (axis != call.axis(0) && listed[axis] > shape[axis])) {
      refuse("its indices of shape " + to_string(listed) + " do not suit " + to_string(shape));
    }
  }
  return listed;
}

/// Of GatherElements and ScatterElements. An index gives the position along one axis, and its own
/// place gives the others.
Selection selected_elements(const Call& call) {
  const Shape& shape = call.shape();
  const std::size_t axis = call.axis(0);
  const Shape& listed = shape_of_elements(call);
  Grid grid(shape.size());
  for (std::size_t other = 0; other < shape.size(); ++other) {
    for (std::int64_t i = 0; i < listed[other]; ++i) grid[other].push_back(i);
  }
  Integers indices = call.constant(1).wholes();
  const std::int64_t run = elements_between(listed, axis + 1, listed.size());
  bool is_grid = !indices.empty();  // as for `y[..., 0] = v`
  for (std::int64_t i = 0; i < std::ssize(indices); ++i) {
    indices[i] = position_along(shape, axis, indices[i]);
    const std::int64_t place = i / run % listed[axis];
    grid[axis][place] = indices[place * run];
    is_grid = is_grid && indices[i] == grid[axis][place];
  }
  if (is_grid) return {shape, grid, listed};
  Shape strides = strides_of(shape);
  const std::int64_t step = std::exchange(strides[axis], 0);
  for (std::int64_t i = 0; i < std::ssize(indices); ++i) {
    indices[i] = indices[i] * step + strided_offset(i, listed, strides);
  }
  return {{shape.elements()}, Grid(1, indices), listed};
}

void give_gathered(Call& call, const Selection& selection) {
  Value x = reshape(call.builder, call.input(0), selection.view);
  for (std::size_t axis = 0; axis < selection.grid.size(); ++axis) {
    x = gather(call.builder, x, axis, selection.grid[axis]);
  }
  call.give(reshape(call.builder, x, selection.listed));
}

void give_scattered(Call& call, const Selection& selection) {
  static const std::map<std::string, Combiner> reductions{
      {"none", nullptr}, {"add", add}, {"mul", multiply}, {"max", greatest}, {"min", least}};
  Builder& builder = call.builder;
  Shape box = selection.view;
  for (std::size_t axis = 0; axis < selection.grid.size(); ++axis) {
    box[axis] = std::ssize(selection.grid[axis]);
  }
  const Value result =
      assign(builder, reshape(builder, call.input(0), selection.view), selection.grid,
             reshape(builder, call.input(2), box), reductions.at(call.text("reduction", "none")));
  call.give(reshape(builder, result, call.shape()));
}

void translate_gather_elements(Call& call) {
  if (is_known(call.input(1))) return give_gathered(call, selected_elements(call));
  const Shape& listed = shape_of_elements(call);
  Value x = call.input(0);
  for (std::size_t axis = 0; axis < listed.size(); ++axis) {
    if (axis != call.axis(0)) x = slice(call.builder, x, axis, 0, listed[axis]);
  }
  call.give(taken(call, x, call.input(1)));
}

void translate_scatter_elements(Call& call) {
  static const std::map<std::string, Scatter> reductions{{"none", Scatter::replace},
                                                         {"add", Scatter::add},
                                                         {"mul", Scatter::multiply},
                                                         {"max", Scatter::max},
                                                         {"min", Scatter::min}};
  if (is_known(call.input(1))) return give_scattered(call, selected_elements(call));
  Builder& builder = call.builder;
  const std::size_t axis = call.axis(0);
  call.check_indices(call.shape()[axis]);
  const Value updates = reshape(builder, call.input(2), shape_of_elements(call));
  call.give(builder.adopt(builder.graph().scatter(
      builder.settled(call.input(0)), builder.settled(call.input(1)), builder.settled(updates),
      static_cast<int>(axis), reductions.at(call.text("reduction", "none")))));
}

void translate_masked_scatter(Call& call) {
  Builder& builder = call.builder;
  const Value& x = call.input(2);
  if (call.shape() != shape_of(x) || shape_of(call.input(1)).elements() != 1) {
    refuse("it is supported only for one number, and a mask of the tensor's shape");
  }
  const Value mask =
      kind_of(call.input(0)) == Kind::boolean ? call.input(0) : is_nonzero(builder, call.input(0));
  call.give(choose(builder, mask, reshape(builder, call.input(1), {}), x));
}

void translate_compress(Call& call) {
  const bool has_axis = call.has("axis");
  const Value x =
      has_axis ? call.input(0) : reshape(call.builder, call.input(0), {call.shape().elements()});
  const std::size_t axis = has_axis ? call.axis() : 0;
  Integers positions;
  for (std::int64_t i = 0; i < call.constant(1).size(); ++i) {
    if (call.constant(1).whole(i) != 0) positions.push_back(position_along(shape_of(x), axis, i));
  }
  call.give(gather(call.builder, x, axis, positions));
}

}  // namespace

Operators indexing_operators() {
  const auto both = [](auto give, auto select) {
    return [give, select](Call& call) { give(call, select(call)); };
  };
  const AttributeRule reductions = one_of("reduction", {"none", "add", "mul", "max", "min"});
  return {
      {"Compress", "vc", translate_compress, {"axis"}},
      {"Gather", "vi", translate_gather, {"axis"}},
      {"GatherElements", "vi", translate_gather_elements, {"axis"}},
      {"GatherND", "vc", both(give_gathered, selected_points), {one_of("batch_dims", {"0"})}},
      {"Scatter", "viv", translate_scatter_elements, {"axis"}},
      {"ScatterElements", "viv", translate_scatter_elements, {"axis", reductions}},
      {"ScatterND", "vcv", both(give_scattered, selected_points), {reductions}},
      {masked_scatter, "vvv", translate_masked_scatter, {one_of("reduction", {"none"})}},
  };
}

}  // namespace voxfuse::io::detail::onnx
