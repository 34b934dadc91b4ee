// What a graph does around a model: see `Wrapping`.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <voxfuse/graph.hpp>

#include "onnx/model/model.hpp"

namespace voxfuse::io::detail::onnx {

/// Whether its inputs are (n, d, h, w, c), as those from Keras are.
[[nodiscard]] bool has_channels_last(const Model& model);
/// Such a model then takes and gives (n, c, d, h, w).
void put_channels_first(Model& model);

/// The extents after n and c.
[[nodiscard]] Shape voxels_of(const Shape& shape);
[[nodiscard]] Shape with_voxels(const Shape& shape, const Shape& voxels);

/// `voxels` are those of the first input.
[[nodiscard]] Graph::Value wrapped_input(Graph& graph, Graph::Value input, const Wrapping& wrapping,
                                         const Shape& voxels);
[[nodiscard]] Graph::Value wrapped_output(Graph& graph, Graph::Value output, bool holds_scores,
                                          const Wrapping& wrapping, const Shape& voxels);

struct NearestVoxels {
  Shape above;
  std::optional<Shape> below;
};

/// The extents that the model takes, in place of the first input's. Nothing if it finds none.
[[nodiscard]] std::optional<NearestVoxels> nearest_voxels(
    const Model& model, const std::map<std::string, TensorSpec>& inputs);

}  // namespace voxfuse::io::detail::onnx
