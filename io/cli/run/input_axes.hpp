// The ways in which a dataset's axes can be those of an input. All keep the order of its values.
#pragma once

#include <vector>
#include <voxfuse/shape.hpp>

#include "cases/case_spec.hpp"
#include "onnx/model/model.hpp"

namespace voxfuse::cli {

/// The likeliest first. A dataset may lack the axes n and c, and an axis of one channel may stand
/// last in it or in the model. If no shape fits the port's fixed extents, one that does not.
[[nodiscard]] std::vector<Shape> shapes_for(const io::detail::onnx::Port& port,
                                            const Shape& dataset);

/// If the layer takes one channel and the dataset has that axis last, (n, 1, d, h, w). Otherwise
/// the dataset's shape.
[[nodiscard]] Shape with_channel_first(const io::detail::CaseSpec& spec, const Shape& weight,
                                       const Shape& dataset);

}  // namespace voxfuse::cli
