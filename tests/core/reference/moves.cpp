#include "core/reference/moves.hpp"

#include <algorithm>
#include <cmath>
#include <functional>

namespace voxfuse::test {
namespace {

Array tabulate(const Extents& shape, const std::function<double(Extents)>& element) {
  Array result = filled(shape, 0);
  for_each_index(shape, [&](const Extents& index, std::size_t position) {
    result.values[position] = element(index);
  });
  return result;
}

Extents with_extent(Extents shape, std::size_t axis, std::int64_t extent) {
  shape.at(axis) = extent;
  return shape;
}

template <class Real>
Real source_coordinate(const std::string& mode, Real x, Real scale, Real from, Real to) {
  if (mode == "asymmetric") return x / scale;
  if (mode == "tf_half_pixel_for_nn") return (x + 0.5F) / scale;
  if (mode == "align_corners") return to == 1 ? 0 : x * (from - 1) / (to - 1);
  if (mode == "pytorch_half_pixel" && to == 1) return 0;
  if (mode != "half_pixel_symmetric") return (x + 0.5F) / scale - 0.5F;
  const Real offset = from / 2 * (1 - to / (scale * from));
  return static_cast<Real>(offset + (x + 0.5) / scale - 0.5);
}

/// ONNX leaves this to rounding. The tests hold it to nearest_positions.inc, which has the choices
/// of ONNX Runtime and PyTorch.
float nearest_coordinate(const Move& move, std::size_t axis, float x, float from, float to) {
  const float scale = move.scales.empty() ? to / from : static_cast<float>(move.scales[axis]);
  const float place = source_coordinate(move.coordinates, x, scale, from, to);
  const bool is_tie = std::abs(place - std::floor(place) - 0.5F) <= 1e-6F;
  if (move.rounding.starts_with("round") && !is_tie) return std::round(place);
  return move.rounding.ends_with("floor") ? std::floor(place) : std::ceil(place);
}

std::int64_t resized_extent(const Move& move, const Extents& shape, std::size_t axis) {
  if (!move.shape.empty()) return move.shape[axis];
  return static_cast<std::int64_t>(static_cast<double>(shape[axis]) * move.scales[axis]);
}

Array resize_along(const Move& move, const Array& x, std::size_t axis) {
  const std::int64_t from = x.shape[axis];
  const std::int64_t to = resized_extent(move, x.shape, axis);
  const long double scale =
      move.scales.empty() ? static_cast<long double>(to) / from : move.scales[axis];
  if (scale == 1 && from == to) return x;
  return tabulate(with_extent(x.shape, axis, to), [&](const Extents& index) {
    const auto at = [&](long double position) {
      return x.at(
          with_extent(index, axis, std::clamp<std::int64_t>(std::llround(position), 0, from - 1)));
    };
    if (move.mode != "linear") {
      return at(nearest_coordinate(move, axis, static_cast<float>(index[axis]),
                                   static_cast<float>(from), static_cast<float>(to)));
    }
    const auto exact =
        source_coordinate<long double>(move.coordinates, index[axis], scale, from, to);
    // A scale such as 5 / 3 is rounded, which must not bring in a neighbour.
    if (std::abs(exact - std::round(exact)) < 1e-15) return at(exact);
    const long double below = std::floor(exact);
    const auto part = static_cast<double>(exact - below);
    return (1 - part) * at(below) + part * at(below + 1);
  });
}

Array resize(const Move& move, const Array& x) {
  Array result = x;
  for (std::size_t axis = 0; axis < x.shape.size(); ++axis)
    result = resize_along(move, result, axis);
  return result.shape == x.shape ? x : result;
}

Array pad_along(const Move& move, const Array& x, std::size_t axis) {
  const std::int64_t first = std::max<std::int64_t>(-move.before[axis], 0);
  const std::int64_t last = x.shape[axis] - 1 + std::min<std::int64_t>(move.after[axis], 0);
  const std::int64_t extent = move.before[axis] + x.shape[axis] + move.after[axis];
  return tabulate(with_extent(x.shape, axis, extent), [&](const Extents& index) {
    std::int64_t position = index[axis] - move.before[axis];
    while (position < first || position > last) {
      const std::int64_t edge = position < first ? first : last;
      if (move.mode == "zeros") return move.value;
      if (move.mode == "circular") {
        position += (position < first ? 1 : -1) * (last - first + 1);
      } else {
        position = move.mode == "replicate" || first == last ? edge : 2 * edge - position;
      }
    }
    return x.at(with_extent(index, axis, position));
  });
}

Array concat(const std::vector<Array>& parts, std::size_t axis) {
  std::int64_t total = 0;
  for (const Array& part : parts) total += part.shape[axis];
  return tabulate(with_extent(parts[0].shape, axis, total), [&](Extents index) {
    auto part = parts.begin();
    for (; index[axis] >= part->shape[axis]; ++part) index[axis] -= part->shape[axis];
    return part->at(index);
  });
}

Array transpose(const Array& x, const std::vector<int>& order) {
  Extents shape;
  for (const int axis : order) shape.push_back(x.shape[axis]);
  return tabulate(shape, [&](const Extents& index) {
    Extents source = index;
    for (std::size_t axis = 0; axis < order.size(); ++axis) source[order[axis]] = index[axis];
    return x.at(source);
  });
}

Array argmax(const Move& move, const Array& x, std::size_t axis) {
  Array result = tabulate(with_extent(x.shape, axis, 1), [&](const Extents& index) {
    const auto rank_of = [&](std::int64_t position) {
      const double value = x.at(with_extent(index, axis, position));
      return std::pair(std::isnan(value), std::isnan(value) ? 0 : value);
    };
    std::int64_t best = 0;
    for (std::int64_t position = 1; position < x.shape[axis]; ++position) {
      if (move.last ? rank_of(position) >= rank_of(best) : rank_of(position) > rank_of(best))
        best = position;
    }
    return static_cast<double>(best);
  });
  if (!move.keepdim) result.shape.erase(result.shape.begin() + static_cast<std::ptrdiff_t>(axis));
  return result;
}

}  // namespace

Array apply_move(const Move& move, const std::vector<Array>& sources) {
  Array x = sources.at(0);
  const auto axis =
      static_cast<std::size_t>(move.axis < 0 ? move.axis + std::ssize(x.shape) : move.axis);
  if (move.op == "concat") return concat(sources, axis);
  if (move.op == "reshape") return {move.shape, x.values};
  if (move.op == "transpose") return transpose(x, move.order);
  if (move.op == "argmax") return argmax(move, x, axis);
  if (move.op == "slice") {
    return tabulate(with_extent(x.shape, axis, move.count), [&](const Extents& index) {
      return x.at(with_extent(index, axis, move.start + index[axis] * move.step));
    });
  }
  if (move.op == "gather") {
    return tabulate(with_extent(x.shape, axis, std::ssize(move.positions)),
                    [&](const Extents& index) {
                      return x.at(with_extent(index, axis, move.positions[index[axis]]));
                    });
  }
  if (move.op == "resize") return resize(move, x);
  for (std::size_t along = 0; along < x.shape.size(); ++along) x = pad_along(move, x, along);
  return x;
}

Array linear(const Array& x, const Array& weight, const Array& bias) {
  const std::size_t last = x.shape.size() - 1;
  return tabulate(with_extent(x.shape, last, weight.shape[0]), [&](const Extents& index) {
    double sum = bias.at({index[last]});
    for (std::int64_t in = 0; in < x.shape[last]; ++in) {
      sum += x.at(with_extent(index, last, in)) * weight.at({index[last], in});
    }
    return sum;
  });
}

}  // namespace voxfuse::test
