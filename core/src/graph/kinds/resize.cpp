// ONNX's Resize.
#include <algorithm>
#include <cmath>
#include <voxfuse/error.hpp>

#include "common/text.hpp"
#include "graph/kinds/resampling.hpp"
#include "graph/node.hpp"
#include "tensor/layout.hpp"

namespace voxfuse {
namespace detail {
namespace {

struct Resizing {
  static const NodeKind node_kind;
  Resize how;
};

Shape resized_shape(const Shape& input, const Resize& how) {
  if (!how.sizes.empty() || how.scales.empty())
    check_one_per_axis("sizes", how.sizes.size(), input);
  if (!how.scales.empty()) check_one_per_axis("scales", how.scales.size(), input);
  Shape shape = how.sizes;
  for (std::size_t axis = 0; axis < how.scales.size(); ++axis) {
    const double scale = how.scales[axis];
    const double extent = std::floor(static_cast<double>(input[axis]) * scale);
    if (!(scale > 0 && extent <= max_extent) ||
        (how.sizes.empty() && extent < 1 && input[axis] > 0)) {
      throw Error("scales", text("is (", joined(how.scales), "); it must turn each extent of ",
                                 input, " into one from 1 to ", max_extent));
    }
    if (how.sizes.empty()) shape.push_back(static_cast<std::int64_t>(extent));
  }
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if ((shape[axis] < 1 && input[axis] > 0) || shape[axis] > max_extent) {
      throw Error("sizes", text("is ", shape, "; each value must be from 1 to ", max_extent));
    }
    const bool stays = shape[axis] == input[axis] && (how.scales.empty() || how.scales[axis] == 1);
    if (how.mode != Resize::Mode::nearest && axis <= c_axis && !stays) {
      throw Error(
          how.scales.empty() ? "sizes" : "scales",
          text("would turn ", input, " into ", shape, "; a resize that blends must keep n and c"));
    }
  }
  return shape;
}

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

Resampling resize_taps(const Node& node, const Shape& source, const Box& box) {
  const Resize& how = node.get<Resizing>().how;
  const auto tap_of = [&](std::size_t axis, std::int64_t position) {
    const auto from = static_cast<double>(source[axis]);
    double exact = resized_position(how, axis, from, static_cast<double>(node.shape[axis]),
                                    static_cast<double>(position));
    exact = exact > 0 ? std::min(exact, from - 1) : 0;
    const auto first = static_cast<int>(exact);
    return exact == first ? tap_at(first) : ResampleTap{first, first + 1, Number(exact - first)};
  };
  return {all_taps(box, tap_of), 0,
          how.mode == Resize::Mode::linear ? "linear resize" : "nearest resize"};
}

const NodeKind Resizing::node_kind{.name = "resize",
                                   .crop = crop_resampling<resize_taps>,
                                   .lower = lower_resampling<resize_taps>,
                                   .check_limits = check_taps_fit,
                                   .backward = resampling_backward,
                                   .makes_voxels = true,
                                   .may_pool = true};

Term cubic_along(const Term& x, const Resize& how, std::size_t axis, std::int64_t extent) {
  const auto last = static_cast<double>(x.shape()[axis] - 1);
  Sums sums;
  for (std::int64_t at = 0; at < extent; ++at) {
    const double exact =
        resized_position(how, axis, last + 1, static_cast<double>(extent), static_cast<double>(at));
    std::vector<Addend>& sum = sums.emplace_back();
    double total = 0;
    for (const double tap : {-1, 0, 1, 2}) {
      const double own = std::floor(exact) + tap;
      const double inside = std::clamp(own, 0.0, last);
      const bool counts = own == inside || !how.exclude_outside;
      sum.push_back({static_cast<std::int64_t>(inside),
                     counts ? cubic_weight(std::abs(own - exact), how.cubic_coefficient) : 0});
      total += sum.back().weight;
    }
    for (Addend& addend : sum) addend.weight /= total;
  }
  return weighted_sums(x, axis, sums);
}

}  // namespace
}  // namespace detail

Graph::Value Graph::resize(const Value& x, const Resize& how) {
  const int source = index_of("input", x);
  detail::check_rank("input", x.shape(), 1, detail::axis_count);
  const Shape shape = detail::resized_shape(x.shape(), how);
  if (how.mode == Resize::Mode::cubic && shape != x.shape() && shape.elements() > 0) {
    detail::Term result(*this, source);
    for (std::size_t axis = detail::d_axis; axis < shape.size(); ++axis) {
      if (shape[axis] != x.shape()[axis] || (!how.scales.empty() && how.scales[axis] != 1))
        result = detail::cubic_along(result, how, axis, shape[axis]);
    }
    return result.value();
  }
  return value_at(shape == x.shape() ? source
                                     : add_node(nodes_, detail::Resizing{how}, {source}, shape));
}

}  // namespace voxfuse
