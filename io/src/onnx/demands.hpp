// What the later nodes of a model need of each value, found from the outputs backwards.
#pragma once

#include <map>
#include <string>

#include "onnx/model/model.hpp"

namespace voxfuse::io::detail::onnx {

enum class Exactness {
  none,        ///< it is only moved and cast to float, which rounds anyway
  if_integer,  ///< floats may be rounded
  always,      ///< it is on its way to a cast to integers
};

struct Demand {
  bool known = false;  ///< on loading, as a weight or a shape is
  Exactness exactness = Exactness::none;
  const Node* last_reader = nullptr;  ///< null for an output
  int reads = 0;
};

/// By the values' names. The model has been checked.
[[nodiscard]] std::map<std::string, Demand> demands_in(const Model& model);

/// The inputs whose integers must be exact, so that their `range` matters.
[[nodiscard]] Names exact_inputs(const Model& model);

}  // namespace voxfuse::io::detail::onnx
