// Writing into part of a value. Nothing is changed in place: the result is put together anew.
#pragma once

#include <vector>

#include "onnx/builder.hpp"

namespace voxfuse::io::detail::onnx {

/// Positions along each of a tensor's first axes. It stands for all their combinations.
using Grid = std::vector<Integers>;

using Combiner = Value (*)(Builder&, const Value& old, const Value& update);

/// `x` with `updates` at the grid's points, in whose shape they are. Where a point is named twice
/// the last one wins, unless `combine` joins each with what is there.
[[nodiscard]] Value assign(Builder& builder, const Value& x, const Grid& grid, const Value& updates,
                           Combiner combine = nullptr);

}  // namespace voxfuse::io::detail::onnx
