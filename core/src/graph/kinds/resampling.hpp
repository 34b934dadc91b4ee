// What resizes, pads and gathers share: each is a table of source positions for each axis.
#pragma once

#include <functional>
#include <span>

#include "graph/reverse.hpp"

namespace voxfuse::detail {

ResampleTap tap_at(std::int64_t position);

/// Those of a box of the value, from `tap_of(axis, position along it)`.
std::vector<ResampleTap> all_taps(
    const Box& box, const std::function<ResampleTap(std::size_t, std::int64_t)>& tap_of);
std::span<ResampleTap> taps_along(Resampling& resampling, const Box& box, std::size_t axis);

/// Narrows the crop's source to what the taps read, and makes them count from its start.
void narrow_source(NodeCrop& crop, Resampling& resampling);
/// Makes it the crop's work, and returns its taps as numbers.
std::vector<std::int64_t> set_work(NodeCrop& crop, Resampling resampling);

void check_taps_fit(const Node& node, const Shape& source, ElementType type);

/// The gradient of the source of such a node, from that of its value.
Term resampled_back(Term gradient, const Node& node, const Shape& source);
inline void resampling_backward(Reverse& back) {
  back.give(0, resampled_back(back.gradient(), back.node(), back.source_shape()));
}

using ResamplingOf = Resampling(const Node& node, const Shape& source, const Box& box);

template <ResamplingOf of>
Lowered lower_resampling(const Node& node, const Shape& source) {
  return of(node, source, all_of(node.shape));
}

template <ResamplingOf of>
void crop_resampling(NodeCrop& crop, const Node& node, bool /*may_wrap*/) {
  Resampling resampling = of(node, crop.needs[0].extents, crop.box);
  narrow_source(crop, resampling);
  crop.taps = set_work(crop, std::move(resampling));
}

}  // namespace voxfuse::detail
