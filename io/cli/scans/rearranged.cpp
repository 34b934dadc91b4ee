#include "scans/rearranged.hpp"

#include <algorithm>
#include <voxfuse/tensor.hpp>

namespace voxfuse::cli {
namespace {

/// Of the pieces to read, so that they are long along every axis.
Shape cube_within(Shape shape) {
  constexpr std::int64_t edge = 96;
  std::int64_t room = piece_elements;
  std::vector<std::int64_t*> shortest_first(shape.size());
  for (std::size_t axis = 0; axis < shape.size(); ++axis) shortest_first[axis] = &shape[axis];
  std::ranges::sort(shortest_first, {}, [](const std::int64_t* extent) { return *extent; });
  for (std::int64_t* extent : shortest_first) {
    *extent = std::clamp<std::int64_t>(*extent, 1, std::min(edge, room));
    room /= *extent;
  }
  return shape;
}

/// Calls `take(position in row-major order, offset under the strides)`.
template <class Take>
void walk(const Shape& extents, const Shape& strides, const Take& take) {
  const std::int64_t row = extents[extents.size() - 1];
  const std::int64_t step = strides[strides.size() - 1];
  for (std::int64_t first = 0, all = extents.elements(); first < all; first += row) {
    const std::int64_t start = strided_offset(first, extents, strides);
    for (std::int64_t i = 0; i < row; ++i) take(first + i, start + i * step);
  }
}

}  // namespace

Dataset transposed(const Dataset& dataset, const std::vector<std::size_t>& order) {
  const auto moved = [order](const Shape& numbers, std::int64_t missing) {
    Shape result;
    for (const std::size_t axis : order)
      result.push_back(axis == new_axis ? missing : numbers[axis]);
    return result;
  };
  const auto read = [=](const Box& box, double* values) {
    Box source = all_of(dataset.stored_shape());
    for (std::size_t axis = 0; axis < order.size(); ++axis) {
      if (order[axis] == new_axis) continue;
      source.start[order[axis]] = box.start[axis];
      source.extents[order[axis]] = box.extents[axis];
    }
    std::vector<double> stored(source.extents.elements());
    const std::int64_t missing = dataset.read(source, stored.data());
    walk(box.extents, moved(row_major(ElementType::float64, source.extents).strides, 0),
         [&](std::int64_t to, std::int64_t from) { values[to] = stored[from]; });
    return missing;
  };
  const Shape shape = moved(dataset.stored_shape(), 1);
  std::vector<std::size_t> long_axes = order;
  std::erase_if(long_axes, [&](std::size_t axis) {
    return axis == new_axis || dataset.stored_shape()[axis] == 1;
  });
  return {dataset.name(),
          shape,
          dataset.type(),
          dataset.sources(),
          read,
          std::ranges::is_sorted(long_axes) ? moved(dataset.grain(), 1) : cube_within(shape)};
}

Dataset stacked(const std::vector<Dataset>& parts) {
  const Dataset& first = parts.front();
  Shape shape = first.stored_shape();
  std::string name;
  Paths sources;
  std::int64_t channels = 0;
  for (const Dataset& part : parts) {
    shape[1] = part.stored_shape()[1];
    if (part.stored_shape() != shape) {
      throw Error(part.name(), "has shape " + to_string(part.stored_shape()) + ", but " +
                                   first.name() + ", another channel of that input, has " +
                                   to_string(first.stored_shape()));
    }
    channels += shape[1];
    name += (name.empty() ? "" : " + ") + part.name();
    sources.insert(sources.end(), part.sources().begin(), part.sources().end());
  }
  shape[1] = channels;
  const auto read = [parts](const Box& box, double* values) {
    std::int64_t missing = 0;
    std::int64_t start = 0;
    std::vector<double> stored;
    for (const Dataset& part : parts) {
      Box own = all_of(part.stored_shape());
      own.start[1] = start;
      const Box shared = voxfuse::detail::overlap(box, own);
      own = shared;
      own.start[1] -= std::exchange(start, start + part.stored_shape()[1]);
      stored.resize(shared.extents.elements());
      if (stored.empty()) continue;
      missing += part.read(own, stored.data());
      for_each_run(box, shared, [&](const BoxRun& run) {
        std::copy_n(&stored[run.in_part], run.count, values + run.in_whole);
      });
    }
    return missing;
  };
  return {name, shape, first.type(), sources, read, first.grain()};
}

}  // namespace voxfuse::cli
