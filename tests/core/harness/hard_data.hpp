// Layers that take each engine down each of its paths, and ways to put hard values into them.
#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "core/harness/check.hpp"

namespace voxfuse::test {

/// Each operator with short sums; a long sum, a stride, phases, a depthwise layer and a 1x1x1
/// kernel. All have two samples of (4, 6, 21) voxels. A bias would hide the error of tiny values.
[[nodiscard]] std::vector<Problem> varied_layers(const Steps& tail = {});

/// Fewer, for tests of many tails: a short sum, a long one, and phases.
[[nodiscard]] std::vector<Problem> short_and_long_layers(const Steps& tail);

/// The varied layers, and a short and a long sum before each kind of linear step that an engine
/// does not run on its accumulators.
[[nodiscard]] std::vector<Problem> linear_layers();

/// In the middle, at the first and last corners, and at the end of a row, next to the padding.
[[nodiscard]] std::vector<Extents> telling_voxels(const Problem& problem);

/// Checks the cheapest plan, and where that may split each sum among teams, one that does not.
void check_split_and_whole(const Problem& problem, const Tensors& tensors,
                           const Judging& judging = {});

/// Rounds the new values to float.
void transform(Array& array, const std::function<double(const Extents&, double)>& function);
void scale(Array& array, double factor);

/// The values of `draw_tensors`, with `value` at this index of the input.
[[nodiscard]] Tensors with_voxel(const Problem& problem, const Extents& index, double value);

/// The channels that a weight at this index joins.
[[nodiscard]] std::int64_t in_channel_of(const Problem& problem, const Extents& weight_index);
[[nodiscard]] std::int64_t out_channel_of(const Problem& problem, const Extents& weight_index);

[[nodiscard]] std::vector<Part> each_index_of(std::size_t axis, std::int64_t extent);

}  // namespace voxfuse::test
