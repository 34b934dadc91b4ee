#include "network/taps.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "plan/pass_builder.hpp"
#include "tensor/lifting.hpp"

namespace voxfuse::detail {
namespace {

/// A scale is kept as a ratio, so that one from two extents meets whole positions exactly.
template <class Real>
struct Scaling {
  Real source;  ///< extents
  Real target;
  Real numerator;
  Real denominator;
};

template <class Real>
Real source_position(Resize::Coordinates coordinates, const Scaling<Real>& by, Real position) {
  using enum Resize::Coordinates;
  constexpr Real half = 0.5;
  const auto shrunk = [&](auto x) { return x * by.denominator / by.numerator; };
  if (coordinates == asymmetric) return shrunk(position);
  if (coordinates == tf_half_pixel_for_nn) return shrunk(position + half);
  if (by.target == 1 && (coordinates == align_corners || coordinates == pytorch_half_pixel))
    return 0;
  if (coordinates == align_corners) return position * (by.source - 1) / (by.target - 1);
  if (coordinates != half_pixel_symmetric) return shrunk(position + half) - half;
  const Real covered = by.target * by.denominator / (by.numerator * by.source);
  const Real offset = by.source / 2 * (1 - covered);
  return static_cast<Real>(offset + shrunk(position + 0.5) - 0.5);
}

float nearest_to(float position, Resize::Rounding rounding) {
  constexpr float tie_width = 1e-6F;  // as in ONNX Runtime
  const float below = std::floor(position);
  if (rounding == Resize::Rounding::floor) return below;
  if (rounding == Resize::Rounding::ceil) return std::ceil(position);
  const float past_middle = position - below - 0.5F;
  const bool rounds_up = std::abs(past_middle) <= tie_width
                             ? rounding == Resize::Rounding::round_prefer_ceil
                             : past_middle > 0;
  return rounds_up ? below + 1 : below;
}

/// PyTorch and ONNX Runtime compute positions in float32, where 1 / float(1 / 3.0) is 3 again.
/// More precision would only magnify the rounding of the scale, and take the voxel before.
double resized_position(const Resize& how, std::size_t axis, double from, double to,
                        double position) {
  const auto single = [](double value) { return static_cast<float>(value); };
  const bool by_sizes = how.scales.empty();
  const float scale = by_sizes ? single(to) / single(from) : single(how.scales[axis]);
  if (from == to && scale == 1) return position;
  const float rounded = source_position<float>(
      how.coordinates, {single(from), single(to), scale, 1}, single(position));
  if (how.mode == Resize::Mode::nearest) return nearest_to(rounded, how.rounding);
  if (by_sizes) return source_position<double>(how.coordinates, {from, to, to, from}, position);
  // A blend keeps double's precision, but takes no trace of a voxel that they leave out.
  if (scale == how.scales[axis] && rounded == std::floor(rounded)) return rounded;
  return source_position<double>(how.coordinates, {from, to, how.scales[axis], 1}, position);
}

ResampleTap tap_at(std::int64_t position) {
  return {static_cast<int>(position), static_cast<int>(position), {}};
}

std::int64_t padded_source(std::int64_t position, std::int64_t extent, PaddingMode mode) {
  if (position >= 0 && position < extent) return position;
  if (mode == PaddingMode::zeros) return ResampleTap::fills;
  if (mode == PaddingMode::replicate || extent == 1) return position < 0 ? 0 : extent - 1;
  const std::int64_t period = mode == PaddingMode::circular ? extent : 2 * (extent - 1);
  const std::int64_t phase = (position % period + period) % period;
  return phase < extent ? phase : period - phase;
}

/// `tap_of(position of the axis, position along it)`.
template <class TapOf>
std::vector<ResampleTap> all_taps(const Box& box, const TapOf& tap_of) {
  const std::vector<int> axes = axes_of_rank(box.extents.size());
  std::vector<ResampleTap> taps;
  for (int axis = 0; axis < axis_count; ++axis) {
    const auto own = static_cast<std::size_t>(std::ranges::find(axes, axis) - axes.begin());
    for (std::int64_t position = 0; position < lifted(box.extents)[axis]; ++position) {
      taps.push_back(own == axes.size() ? tap_at(0) : tap_of(own, box.start[own] + position));
    }
  }
  return taps;
}

std::vector<ResampleTap> taps_of(const Resize& how, const Shape& source, const Shape& target,
                                 const Box& box) {
  return all_taps(box, [&](std::size_t axis, std::int64_t position) {
    const auto from = static_cast<double>(source[axis]);
    double exact = resized_position(how, axis, from, static_cast<double>(target[axis]),
                                    static_cast<double>(position));
    exact = exact > 0 ? std::min(exact, from - 1) : 0;
    const auto first = static_cast<int>(exact);
    return exact == first ? tap_at(first) : ResampleTap{first, first + 1, Number(exact - first)};
  });
}

std::vector<ResampleTap> taps_of(const Pad& how, const Shape& source, const Box& box) {
  return all_taps(box, [&](std::size_t axis, std::int64_t position) {
    return tap_at(padded_source(position - how.before[axis], source[axis], how.mode));
  });
}

std::vector<ResampleTap> taps_of(const Gather& how, const Box& box) {
  return all_taps(box, [&](std::size_t axis, std::int64_t position) {
    return tap_at(how.positions[axis] ? (*how.positions[axis])[position] : position);
  });
}

}  // namespace

Resampling resampling_of(const Node& node, const Shape& source, const Box& box) {
  if (const auto* pad = node.as<Pad>()) return {taps_of(*pad, source, box), pad->value, "pad"};
  if (const auto* gather = node.as<Gather>()) return {taps_of(*gather, box), 0, "gather"};
  const auto& resize = std::get<Resize>(node.work);
  return {taps_of(resize, source, node.shape, box), 0,
          resize.mode == Resize::Mode::linear ? "linear resize" : "nearest resize"};
}

WindowTiling tile_merge(const Merge& merge, const Shape& source) {
  const Span span{
      {merge.over_samples, merge.over_channels, true, true, true}, c_axis, merge.group_size};
  const auto extent = [&](std::size_t axis) { return static_cast<int>(source[axis]); };
  return tile_windows(window_of(span, {extent(1), extent(2), 1, 1, extent(0)}), true);
}

ResampleTiling tile_resample(const TensorSpec& target) {
  const auto extent = [&](int axis) { return static_cast<int>(target.shape[axis]); };
  const int runs = divide_up(extent(d_axis), ResampleTiling::run_planes);
  const std::int64_t items = target.shape.elements() / extent(d_axis) * runs;
  return {.samples = extent(n_axis),
          .voxels = {extent(d_axis), extent(h_axis), extent(w_axis)},
          .channels = Divider(extent(c_axis)),
          .runs = Divider(runs),
          .rows = Divider(extent(h_axis)),
          .columns = Divider(extent(w_axis)),
          .channels_last = target.strides[c_axis] < target.strides[w_axis],
          .items = items,
          .teams = league_size(divide_up(items, ResampleTiling::team_items))};
}

PickTiling tile_pick(const Shape& source_strides, const TensorSpec& target, bool in_runs) {
  constexpr int shortest_run = 8;  // pays for locating it
  constexpr int longest_run = 256;
  std::array<std::size_t, Shape::max_rank> order{};
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t axis) { return target.strides[axis]; });
  PickTiling tiling{.run_axis = -1, .items = target.shape.elements() > 0 ? 1 : 0};
  for (const std::size_t axis : order) {
    if (axis >= target.shape.size() || target.shape[axis] <= 1) continue;
    const auto extent = static_cast<int>(target.shape[axis]);
    int run = 1;
    if (in_runs && tiling.run_axis < 0 && extent >= shortest_run) {
      tiling.run_axis = tiling.rank;
      tiling.run = run = std::min(extent, longest_run);
      tiling.run_extent = extent;
      tiling.run_source_stride = source_strides[axis];
      tiling.run_target_stride = target.strides[axis];
    }
    const int items = divide_up(extent, run);
    tiling.axes[tiling.rank++] = {Divider(items), run * source_strides[axis],
                                  run * target.strides[axis]};
    tiling.items *= items;
  }
  tiling.teams = league_size(divide_up(tiling.items, PickTiling::team_items));
  return tiling;
}

}  // namespace voxfuse::detail
