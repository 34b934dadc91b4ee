// A case or a model as a graph between datasets, which can run in blocks and on many ranks.
#pragma once

#include <functional>
#include <iosfwd>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <voxfuse/stream_options.hpp>

#include "boxes/box_input.hpp"
#include "boxes/box_output.hpp"
#include "cases/case_file.hpp"
#include "computation.hpp"
#include "scans/destination.hpp"

namespace voxfuse::cli {

struct Task {
  ElementType type;
  Encoding encoding;
  Graph graph{};
  Math math = Math::fp32;
  std::map<std::string, std::unique_ptr<const BoxInput>> inputs{};
  OutputDatasets outputs{};
  /// Of the only output; null if it is not to be compared.
  std::unique_ptr<const BoxInput> expected{};
  Destination destination{};
  double weight_bytes = 0;  ///< in the host's memory

  void set_graph(Graph made, const std::function<const Dataset&(const std::string&)>& dataset_of) {
    graph = std::move(made);
    for (const Graph::Port& port : graph.inputs())
      inputs[port.name] =
          std::make_unique<BoxInput>(dataset_of(port.name), port.spec.shape, encoding);
    outputs = datasets_for(graph.outputs());
  }

  [[nodiscard]] std::map<std::string, BoxReader> readers() const;
  /// The most that they take beside their targets.
  [[nodiscard]] double reading_bytes() const;
  /// What the weights and the reading of files take from a budget, and what they leave of it.
  [[nodiscard]] std::size_t overhead() const;
  [[nodiscard]] std::optional<std::size_t> share_of(std::optional<std::size_t> budget) const;
  /// Given the least share that would do.
  [[noreturn]] void refuse_budget(std::optional<std::size_t> budget, std::size_t least) const;
};

}  // namespace voxfuse::cli
