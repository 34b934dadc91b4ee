#pragma once

#include <vector>
#include <voxfuse/graph.hpp>

#include "boxes/box_output.hpp"

namespace voxfuse::io::detail {

/// The datasets that hold a graph's outputs.
[[nodiscard]] inline OutputDatasets datasets_for(const std::vector<Graph::Port>& outputs) {
  OutputDatasets datasets;
  for (const Graph::Port& port : outputs) {
    datasets.push_back(
        {port.name, port.spec.shape, port.spec.shape,
         port.holds_indices ? StoredType::int64 : encoding_of(port.spec.type).stored});
  }
  return datasets;
}

}  // namespace voxfuse::io::detail
