// The shapes of a model's inputs.
#pragma once

#include <map>
#include <string>

#include "onnx/model/model.hpp"

namespace voxfuse::io::detail::onnx {

using Shapes = std::map<std::string, Shape>;

[[nodiscard]] Names input_names(const Model& model);
/// Throws if there is none of that name.
[[nodiscard]] const Port& input_named(const Model& model, const std::string& name);

/// Of the values of an integer input. Throws likewise.
void set_range(Model& model, const std::string& name, const Range& range);

/// As "(N, 1, ?, 64)".
[[nodiscard]] std::string declared_shape(const Port& port);

/// The shape of every input. Checks those that are given against the model. The others must follow
/// from their fixed extents and from the symbols that they share with those.
[[nodiscard]] Shapes input_shapes(const Model& model, const Shapes& given);

/// Whether that would pass.
[[nodiscard]] bool declares(const Model& model, const Shapes& given);

/// As `input_shapes`, but an extent that stays open is 1 for n and c, and `extent` for d, h and w.
[[nodiscard]] Shapes assumed_input_shapes(const Model& model, const Shapes& given,
                                          std::int64_t extent);

}  // namespace voxfuse::io::detail::onnx
