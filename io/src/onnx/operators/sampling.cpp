// Operators that slice, pad, interpolate or warp.
#include <algorithm>
#include <cmath>
#include <map>

#include "onnx/call.hpp"
#include "onnx/model/operator.hpp"
#include "onnx/movement.hpp"

namespace voxfuse::io::detail::onnx {
namespace {

/// Those that an input or an attribute names, or else the first `count`.
AxisList chosen_axes(const Call& call, std::size_t index, std::size_t count) {
  Integers axes = call.list("axes", index);
  if (axes.empty()) {
    for (std::size_t axis = 0; axis < count; ++axis) axes.push_back(static_cast<int>(axis));
  }
  return axes_from(axes, call.shape().size());
}

void translate_slice(Call& call) {
  const Integers starts = call.moved("starts", 1).wholes();
  const Integers ends = call.moved("ends", 2).wholes();
  const AxisList axes = chosen_axes(call, 3, starts.size());
  const Integers steps = call.has_input(4) ? call.constant(4).wholes() : Integers(axes.size(), 1);
  if (starts.size() != axes.size() || ends.size() != axes.size() || steps.size() != axes.size()) {
    refuse("its starts, ends, axes and steps differ in length");
  }
  Value x = call.input(0);
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const std::int64_t extent = call.shape()[axes[i]];
    const std::int64_t step = std::clamp(steps[i], -most_elements, most_elements);
    if (step == 0) refuse("a step is 0");
    const std::int64_t back = step < 0 ? 1 : 0;
    const auto place = [&](std::int64_t index, std::int64_t lowest) {
      return std::min(std::max(index < 0 ? index + extent : index, lowest), extent - back);
    };
    const std::int64_t start = place(starts[i], 0);
    const std::int64_t span = (place(ends[i], -back) - start) * (1 - 2 * back);
    const std::int64_t count = span > 0 ? (span - 1) / std::abs(step) + 1 : 0;
    x = slice(call.builder, x, axes[i], start, count, step);
  }
  call.give(x);
}

void translate_split(Call& call) {
  const std::size_t axis = call.axis(0);
  const std::int64_t extent = call.shape()[axis];
  const auto parts = static_cast<std::int64_t>(call.output_count());
  Integers sizes = call.list("split", 1);
  if (sizes.empty()) {
    sizes.assign(call.output_count(), (extent + parts - 1) / parts);
    if (call.has("num_outputs")) sizes.back() = extent - sizes.front() * (parts - 1);
  }
  bool fits = sizes.size() == call.output_count() && call.integer("num_outputs", parts) == parts;
  std::int64_t start = 0;
  for (const std::int64_t size : sizes) {
    fits = fits && size >= 0 && size <= extent - start;
    if (!fits) break;
    call.give(slice(call.builder, call.input(0), axis, start, size));
    start += size;
  }
  if (!fits || start != extent) {
    refuse("an extent of " + std::to_string(extent) + " does not split into " + listed(sizes) +
           " for " + std::to_string(parts) + " outputs");
  }
}

void give_grown(Call& call, const Value& result) {
  call.builder.allowance().check_growth(call.shape(), shape_of(result));
  call.give(result);
}

void translate_pad(Call& call) {
  static const std::map<std::string, PaddingMode> modes{{"constant", PaddingMode::zeros},
                                                        {"reflect", PaddingMode::reflect},
                                                        {"edge", PaddingMode::replicate},
                                                        {"wrap", PaddingMode::circular}};
  const Integers pads = call.moved("pads", 1).wholes();
  const AxisList axes = chosen_axes(call, 3, call.shape().size());
  if (pads.size() != 2 * axes.size()) refuse("it needs two pads for each axis");
  if (std::ranges::count(pads, 0) == std::ssize(pads)) return call.give(call.input(0));
  const Shape none = shape_from(Integers(call.shape().size(), 0));
  Pad how{none, none, modes.at(call.text("mode", "constant")), call.scalar("value", 2, 0)};
  for (std::size_t i = 0; i < axes.size(); ++i) {
    how.before[axes[i]] = std::clamp(pads[i], -most_elements, most_elements);
    how.after[axes[i]] = std::clamp(pads[i + axes.size()], -most_elements, most_elements);
    const std::int64_t extent = call.shape()[axes[i]];
    if (extent > 0 && std::min<std::int64_t>(how.before[axes[i]], 0) +
                              std::min<std::int64_t>(how.after[axes[i]], 0) <=
                          -extent) {
      refuse("its pads " + listed(pads) + " crop all of " + to_string(call.shape()));
    }
  }
  give_grown(call, pad(call.builder, call.input(0), how));
}

/// An enumeration's values, in the order of a rule's choices.
template <class Enum>
Enum choice(const Call& call, const AttributeRule& rule) {
  const std::string name = call.text(rule.name, rule.choices.front());
  return static_cast<Enum>(std::find(rule.choices.begin(), rule.choices.end(), name) -
                           rule.choices.begin());
}

AttributeRule resize_modes() { return one_of("mode", {"nearest", "linear", "cubic"}); }

AttributeRule resize_coordinates() {
  return one_of("coordinate_transformation_mode",
                {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                 "asymmetric", "tf_half_pixel_for_nn"});
}

AttributeRule resize_roundings() {
  return one_of("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
}

/// Fills in the sizes and the scales of all axes.
Resize with_target(const Call& call, Resize how, const Constant& target, bool by_scales) {
  const AxisList axes = chosen_axes(call, any_number, call.shape().size());
  if (target.shape() != Shape{static_cast<std::int64_t>(axes.size())}) {
    refuse("it needs a scale or a size for each of " + std::to_string(axes.size()) + " axes");
  }
  Constant sizes = Constant::list(extents_of(call.shape()));
  if (by_scales) how.scales.assign(call.shape().size(), 1);
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const auto axis = static_cast<std::int64_t>(axes[i]);
    sizes.set_from(axis, target, static_cast<std::int64_t>(i));
    if (!by_scales) continue;
    how.scales[axes[i]] = target.real(static_cast<std::int64_t>(i));
    // In float32, as the scale is: 10 times 0.7 is then 7, as the exporter meant, and not 6.
    sizes.set_real(
        axis, static_cast<float>(how.scales[axes[i]]) * static_cast<float>(call.shape()[axes[i]]));
  }
  how.sizes = shape_from(sizes.wholes());
  return how;
}

Value resized(Builder& builder, const Value& x, const Resize& how) {
  return builder.adopt(builder.graph().resize(builder.settled(x), how));
}

/// Also Resize before opset 11. Its `nearest` rounds up along the axes that shrink.
void translate_upsample(Call& call) {
  Resize how{.mode = choice<Resize::Mode>(call, resize_modes()),
             .coordinates = Resize::Coordinates::asymmetric,
             .rounding = Resize::Rounding::floor};
  how = with_target(call, how, call.moved("scales", 1), /*by_scales=*/true);
  Resize shrinking{call.shape(), std::vector<double>(how.scales.size(), 1), how.mode,
                   how.coordinates, Resize::Rounding::ceil};
  for (std::size_t axis = 0; axis < how.scales.size(); ++axis) {
    if (how.mode != Resize::Mode::nearest || how.scales[axis] >= 1) continue;
    shrinking.sizes[axis] = how.sizes[axis];
    std::swap(shrinking.scales[axis], how.scales[axis]);
  }
  give_grown(call, resized(call.builder, resized(call.builder, call.input(0), shrinking), how));
}

void translate_resize(Call& call) {
  if (call.opset < 11) return translate_upsample(call);
  const auto is_given = [&](std::size_t index) {
    return call.has_input(index) && call.constant(index).size() > 0;
  };
  if (is_given(2) == is_given(3)) refuse("it needs either scales or sizes");
  const Resize how{.mode = choice<Resize::Mode>(call, resize_modes()),
                   .coordinates = choice<Resize::Coordinates>(call, resize_coordinates()),
                   .rounding = choice<Resize::Rounding>(call, resize_roundings()),
                   .cubic_coefficient = call.real("cubic_coeff_a", -0.75),
                   .exclude_outside = call.integer("exclude_outside", 0) != 0};
  const Constant& target = call.constant(is_given(2) ? 2 : 3);
  give_grown(call,
             resized(call.builder, call.input(0), with_target(call, how, target, is_given(2))));
}

AttributeRule warp_paddings() { return one_of("padding_mode", {"zeros", "border", "reflection"}); }

void translate_grid_sample(Call& call) {
  using enum GridSample::Mode;
  Builder& builder = call.builder;
  const std::string mode = call.text("mode", "linear");
  const GridSample how{mode == "nearest" ? nearest : (mode.ends_with("cubic") ? cubic : linear),
                       choice<GridSample::Padding>(call, warp_paddings()),
                       call.integer("align_corners", 0) != 0};
  call.give(builder.adopt(builder.graph().grid_sample(builder.settled(call.input(0)),
                                                      builder.settled(call.input(1)), how)));
}

void translate_affine_grid(Call& call) {
  Builder& builder = call.builder;
  give_grown(call, builder.adopt(builder.graph().affine_grid(
                       builder.settled(call.input(0)), shape_from(call.constant(1).wholes()),
                       call.integer("align_corners", 0) != 0)));
}

}  // namespace

Operators sampling_operators() {
  return {
      {"AffineGrid", "vc", translate_affine_grid, {"align_corners"}},
      {"GridSample",
       "vv",
       translate_grid_sample,
       {one_of("mode", {"linear", "nearest", "cubic", "bilinear", "bicubic"}), warp_paddings(),
        "align_corners"}},
      {"Pad",
       "vccc",
       translate_pad,
       {one_of("mode", {"constant", "reflect", "edge", "wrap"}), "pads", "value"}},
      // Its region and the last attribute matter only in the modes that are refused.
      {"Resize",
       "vscc",
       translate_resize,
       {resize_modes(), resize_coordinates(), resize_roundings(), "axes",
        one_of("antialias", {"0"}), one_of("keep_aspect_ratio_policy", {"stretch"}),
        "cubic_coeff_a", "exclude_outside", "extrapolation_value"}},
      {"Slice", "vcccc", translate_slice, {"starts", "ends", "axes"}},
      {"Split", "vc", translate_split, {"axis", "num_outputs", "split"}, any_number},
      {"Upsample", "vc", translate_upsample, {resize_modes(), "scales"}},
  };
}

}  // namespace voxfuse::io::detail::onnx
