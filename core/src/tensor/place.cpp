#include "tensor/place.hpp"

#include "tensor/lifting.hpp"

namespace voxfuse::detail {
namespace {

/// The same start, with no axes yet.
Place start_of(Place place) {
  place.spec.shape = place.spec.strides = {};
  if (place.in_output) place.in_output->axes = place.in_output->steps = {};
  return place;
}

/// Adds an axis that runs along one of `from`, by `step` of its elements.
void add_axis(Place& place, std::int64_t extent, const Place& from, std::size_t axis,
              std::int64_t step) {
  place.spec.shape.push_back(extent);
  place.spec.strides.push_back(step * from.spec.strides[axis]);
  if (place.in_output && from.in_output) {
    place.in_output->axes.push_back(from.in_output->axes[axis]);
    place.in_output->steps.push_back(step * from.in_output->steps[axis]);
  }
}

/// Without axes of one element, and with neighbours that form one run joined.
Place simplified(const Place& place) {
  Place result = start_of(place);
  for (std::size_t axis = 0; axis < place.spec.shape.size(); ++axis) {
    const std::int64_t extent = place.spec.shape[axis];
    const std::int64_t stride = place.spec.strides[axis];
    const std::size_t count = result.spec.shape.size();
    if (extent == 1) continue;
    if (count > 0 && !place.in_output && result.spec.strides[count - 1] == extent * stride) {
      result.spec.shape[count - 1] *= extent;
      result.spec.strides[count - 1] = stride;
    } else {
      add_axis(result, extent, place, axis, 1);
    }
  }
  return result;
}

}  // namespace

Place place_of_output(int store, const TensorSpec& likely) {
  InOutput whole;
  for (std::size_t axis = 0; axis < likely.shape.size(); ++axis) {
    whole.starts.push_back(0);
    whole.axes.push_back(static_cast<std::int64_t>(axis));
    whole.steps.push_back(1);
  }
  return {.store = store, .spec = likely, .in_output = whole};
}

Place resolved(const Place& place, const Shape& output_strides) {
  if (!place.in_output) return place;
  const auto& [starts, axes, steps] = *place.in_output;
  Place result{.store = place.store, .spec = place.spec};
  for (std::size_t axis = 0; axis < starts.size(); ++axis) {
    result.offset += starts[axis] * output_strides[axis];
  }
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    result.spec.strides[axis] = steps[axis] * output_strides[axes[axis]];
  }
  return result;
}

Place sliced(Place place, const Stepping& stepping, std::int64_t count) {
  const auto [axis, start, step] = stepping;
  place.offset += start * place.spec.strides[axis];
  place.spec.shape[axis] = count;
  place.spec.strides[axis] *= step;
  if (place.in_output) {
    auto& [starts, axes, steps] = *place.in_output;
    starts[axes[axis]] += start * steps[axis];
    steps[axis] *= step;
  }
  return place;
}

Place transposed(const Place& place, const std::vector<int>& order) {
  Place result = start_of(place);
  for (const int axis : order) add_axis(result, place.spec.shape[axis], place, axis, 1);
  return result;
}

std::optional<Place> reshaped(const Place& place, const Shape& shape) {
  const Place runs = simplified(place);
  Place result = start_of(place);
  std::size_t run = 0;
  // What the later axes take of this run, which is the step of the axis before them.
  std::int64_t rest = runs.spec.shape.empty() ? 1 : runs.spec.shape[0];
  for (const std::int64_t extent : shape) {
    if (rest == 1 && extent > 1) rest = runs.spec.shape[++run];
    if (rest % extent != 0) return std::nullopt;
    rest /= extent;
    add_axis(result, extent, runs, run, rest);
  }
  return result;
}

TensorSpec inner_spec(ElementType type, const Shape& shape, bool channels_last) {
  TensorSpec spec = row_major(type, shape);
  if (!channels_last || shape.size() <= d_axis || shape.size() > axis_count) return spec;
  spec.strides[c_axis] = 1;
  for (std::size_t axis = d_axis; axis < shape.size(); ++axis) spec.strides[axis] *= shape[c_axis];
  return spec;
}

}  // namespace voxfuse::detail
