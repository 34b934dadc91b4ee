#include "onnx/pooling.hpp"

#include <algorithm>
#include <numeric>

#include "onnx/algebra.hpp"
#include "onnx/choices.hpp"
#include "onnx/movement.hpp"

namespace voxfuse::io::detail::onnx {
namespace {

/// For each window, the positions of its taps in the input. Some may lie in the padding.
std::vector<Integers> taps_along(Builder& builder, const PoolAxis& axis) {
  constexpr std::int64_t most_taps = 64;
  const std::int64_t reach = (axis.kernel - 1) * axis.dilation + 1;
  if (axis.kernel > most_taps) {
    refuse("with dilations, wide pads or indices, a kernel's extents must be at most " +
           std::to_string(most_taps));
  }
  const std::int64_t last =
      axis.input + axis.after - reach + (axis.rounds_up ? axis.stride - 1 : 0);
  std::vector<Integers> windows;
  for (std::int64_t start = -axis.before; start <= last; start += axis.stride) {
    if (axis.rounds_up && start >= axis.input) break;
    builder.allowance().spend(axis.kernel);
    Integers& taps = windows.emplace_back(static_cast<std::size_t>(axis.kernel));
    for (std::int64_t i = 0; i < axis.kernel; ++i) taps[i] = start + i * axis.dilation;
    if (std::ranges::none_of(taps, [&](std::int64_t at) { return at >= 0 && at < axis.input; })) {
      refuse("its pads leave a window with only padding");
    }
  }
  if (windows.empty()) refuse("its input is empty");
  return windows;
}

/// One number for each position along an axis of `x`.
Constant along_axis(const Integers& values, const Value& x, std::size_t axis) {
  return Constant::list(values).reshaped(
      with_extent(with_rank({}, shape_of(x).size()), axis, std::ssize(values)));
}

/// In place of a tap in the padding, the nearest of its window that is not.
Integers inner_positions(const std::vector<Integers>& windows, std::int64_t tap,
                         std::int64_t extent) {
  Integers positions;
  for (const Integers& taps : windows) {
    positions.push_back(std::clamp(taps[tap], *std::ranges::lower_bound(taps, 0),
                                   *std::prev(std::ranges::lower_bound(taps, extent))));
  }
  return positions;
}

}  // namespace

Value mean_of_taps(Builder& builder, Value x, const std::vector<PoolAxis>& axes,
                   bool counts_padding) {
  for (std::size_t axis = 2; const PoolAxis& own : axes) {
    const std::vector<Integers> windows = taps_along(builder, own);
    const Shape none = shape_from(Integers(shape_of(x).size(), 0));
    const std::int64_t overhang = std::max<std::int64_t>(windows.back().back() + 1 - own.input, 0);
    const Value padded =
        pad(builder, x, {with_extent(none, axis, own.before), with_extent(none, axis, overhang)});
    for (std::int64_t tap = 0; tap < own.kernel; ++tap) {
      const Value term =
          slice(builder, padded, axis, tap * own.dilation, std::ssize(windows), own.stride);
      x = tap == 0 ? term : add(builder, x, term);
    }
    Integers counts;
    for (const Integers& taps : windows) {
      counts.push_back(std::ranges::count_if(taps, [&](std::int64_t at) {
        return counts_padding ? at < own.input + own.after : at >= 0 && at < own.input;
      }));
    }
    x = divide(builder, x, along_axis(counts, x, axis++));
  }
  return x;
}

std::pair<Value, Value> largest_of_taps(Builder& builder, Value x,
                                        const std::vector<PoolAxis>& axes, bool column_major) {
  const Shape shape = shape_of(x);
  Integers planes(static_cast<std::size_t>(shape[0] * shape[1]));
  std::iota(planes.begin(), planes.end(), 0);
  for (std::int64_t& plane : planes) plane *= elements_between(shape, 2, shape.size());
  Value indices = builder.variable(Constant::list(planes).reshaped(
      spliced(with_rank({}, shape.size()), 0, 2, {shape[0], shape[1]})));
  // From the last axis, so that the first of equal values wins.
  for (std::size_t axis = shape.size(); axis-- > 2;) {
    const PoolAxis& own = axes[axis - 2];
    const std::vector<Integers> windows = taps_along(builder, own);
    const std::int64_t step = column_major ? elements_between(shape, 2, axis)
                                           : elements_between(shape, axis + 1, shape.size());
    const Value values = x;
    const Value starts = indices;
    for (std::int64_t tap = 0; tap < own.kernel; ++tap) {
      Integers positions = inner_positions(windows, tap, own.input);
      const Value value = gather(builder, values, axis, positions);
      const Value start =
          shape_of(starts)[axis] == 1 ? starts : gather(builder, starts, axis, positions);
      for (std::int64_t& position : positions) position *= step;
      const Value index = add(builder, start, along_axis(positions, x, axis));
      if (tap == 0) {
        x = value;
        indices = index;
        continue;
      }
      const Value wins = add(builder, is_greater(builder, value, x), is_nan(builder, value));
      indices = choose(builder, wins, index, indices);
      x = greatest(builder, x, value);
    }
  }
  return {x, repeat(builder, indices, shape_of(x))};
}

}  // namespace voxfuse::io::detail::onnx
