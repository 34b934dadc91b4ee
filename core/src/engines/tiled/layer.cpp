#include <algorithm>
#include <utility>

#include "common/text.hpp"
#include "engines/tiled/tiling.hpp"

namespace voxfuse::detail::tiled {
namespace {

/// The offset of a row's first tap, in an input that is spread out if the layer is transposed.
int lead_of(const AxisGeometry& axis, bool transposed) {
  return transposed ? axis.padding - (axis.kernel - 1) * axis.dilation : -axis.padding;
}

Pattern pattern_of(const Geometry& geometry) {
  const AxisGeometry& axis = geometry.axes[2];
  Pattern pattern{.taps = axis.kernel, .dilation = axis.kernel > 1 ? axis.dilation : 1};
  if (!geometry.transposed) {
    pattern.stride = axis.stride;
    return pattern;
  }
  pattern.spread = axis.stride;
  const int remainder = lead_of(axis, true) % axis.stride;
  pattern.parity = remainder < 0 ? remainder + axis.stride : remainder;
  return pattern;
}

int index_of(const Pattern& pattern) {
  return static_cast<int>(std::ranges::find(patterns, pattern) - patterns.begin());
}

TapGroup tap_group_over(std::vector<Tap> taps) {
  const Index3 first = taps.empty() ? Index3{} : taps.front().offset;
  return {.taps = std::move(taps), .first = first};
}

std::vector<TapGroup> tap_groups_of(Geometry geometry, Method method) {
  geometry.axes[2] = {};
  std::vector<TapGroup> tap_groups;
  for (Phase& phase : phases_of(geometry)) tap_groups.push_back(tap_group_over(std::move(phase)));
  if (method == Method::direct) return tap_groups;

  const TapGroup whole = tap_groups.front();
  tap_groups.clear();
  for (int row = 0; row < geometry.kernel().h; ++row) {
    std::vector<Tap> taps = whole.taps;
    std::erase_if(taps, [&](const Tap& tap) { return tap.offset.h != whole.first.h + row; });
    tap_groups.push_back(tap_group_over(std::move(taps)));
  }
  TapGroup transformed = tap_groups.front();
  transformed.transforms = true;
  tap_groups.insert(tap_groups.begin(), std::move(transformed));
  return tap_groups;
}

std::string refusal_of_filter(const Problem& problem) {
  const Geometry& geometry = problem.geometry;
  const AxisGeometry& rows = geometry.axes[1];
  const int outputs = filter_points + 1 - rows.kernel;
  if (outputs < 2 || outputs > most_filter_outputs || rows.dilation > 1 || rows.stride > 1) {
    return "it filters 3 to 7 taps along h, with no stride or dilation";
  }
  if (index_of(pattern_of(geometry)) >= Filtered::end || geometry.output_step().d > 1) {
    return "it takes no phases, and 1, 3, 5 or 7 taps along w with no stride or dilation";
  }
  // The errors of a shorter sum would be near 4 times those of the direct method, for little gain.
  if (geometry.in_channels < 8) return "it needs 8 input channels in a group";
  if (problem.precedes_softmax) return "a softmax would magnify its rounding errors";
  return {};
}

}  // namespace

std::string refusal_of(const Problem& problem, Method method) {
  constexpr int most_phases = 64;
  const Geometry& geometry = problem.geometry;
  const AxisGeometry& columns = geometry.axes[2];
  if (problem.type == ElementType::float64) return "it computes in float32";
  if (index_of(pattern_of(geometry)) == pattern_count) {
    return text("it has no product for ", columns.kernel, " tap(s) along w with stride ",
                columns.stride, " and dilation ", columns.dilation);
  }
  if (geometry.phase_counts().volume() > most_phases) return "there are over 64 phases";
  return method == Method::direct ? "" : refusal_of_filter(problem);
}

Layer layer_of(const Geometry& geometry, Method method) {
  const Pattern pattern = pattern_of(geometry);
  const int lead = lead_of(geometry.axes[2], geometry.transposed);
  Layer layer{.geometry = geometry,
              .method = method,
              .pattern = index_of(pattern),
              .first_column = (lead - pattern.parity) / pattern.spread,
              .output_step = {geometry.output_step().d, geometry.output_step().h, 1},
              .tap_groups = tap_groups_of(geometry, method)};
  for (const TapGroup& tap_group : layer.tap_groups) {
    if (tap_group.taps.empty()) continue;
    const Index3 last = tap_group.taps.back().offset;
    layer.span.d = std::max(layer.span.d, last.d - tap_group.first.d + 1);
    layer.span.h = std::max(layer.span.h, last.h - tap_group.first.h + 1);
    layer.most_taps = std::max(layer.most_taps, static_cast<int>(tap_group.taps.size()));
  }
  return layer;
}

}  // namespace voxfuse::detail::tiled
