// A statistic over all voxels as two nodes: a `Summary` of the voxels, and a `Merge` of that.
#pragma once

#include "graph/node.hpp"

namespace voxfuse::detail {

/// The numbers in a `Partial`, and in an `Affine`.
inline constexpr std::int64_t merged_numbers = 4;

/// The statistics that a step takes of a source.
struct SpanSizes {
  Shape each;    ///< the source's shape, with 1 for the spanned axes
  double count;  ///< of the values along those
};
SpanSizes span_sizes(const Step& step, const Shape& source);

/// The `Merge` for a step that spans all voxels of its source, seen in the shape `summarised`.
int add_statistic(Nodes& nodes, const Step& step, int source, const Shape& summarised);

/// Of a `Merge` whose outcome is no value. The step adds the shift, and then scales.
enum class AffineField { shift, scale };
/// It broadcasts against the step's source, which has this shape.
int add_field(Nodes& nodes, int merged, AffineField field, const Step& step, const Shape& source);

/// The same value, which no sweep cuts into blocks.
int add_uncut(Nodes& nodes, int source);

}  // namespace voxfuse::detail
