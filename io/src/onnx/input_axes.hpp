// The ways in which the axes of the user's arrays can be those of a model's inputs. An array may
// lack the axes n and c, and an axis of one channel may stand last in it or in the model. All keep
// the order of its values.
#pragma once

#include <vector>
#include <voxfuse/tensor.hpp>

#include "onnx/model/ports.hpp"

namespace voxfuse::io::detail::onnx {

/// Five axes without the d, or the d and h, of one element that a 2D or 1D model lacks.
[[nodiscard]] Shape without_spare_axes(const Port& port, const Shape& array);

/// The first has each input's likeliest shape, the second its next, and so on.
[[nodiscard]] std::vector<Shapes> shape_choices(const Model& model, const Shapes& arrays);

/// The first choice that the model's layers take. If there is none, the first, for its refusal.
/// Kokkos must be running.
[[nodiscard]] Shapes chosen_shapes(const Model& model, const std::vector<Shapes>& choices,
                                   ElementType type);

/// Both steps, for tensors. The result has their elements under the chosen shapes.
[[nodiscard]] std::map<std::string, TensorSpec> fitted(const Model& model,
                                                       std::map<std::string, TensorSpec> inputs);

}  // namespace voxfuse::io::detail::onnx
