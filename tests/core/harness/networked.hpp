// A voxfuse::Network behind plain data, so that tests compile without Kokkos.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/harness/planned.hpp"
#include "core/reference/model.hpp"

namespace voxfuse::test {

struct NetworkSetup {
  /// Its layouts, `output_planned`, `math`, `measures` and `without_engines` count.
  Setup common{};
  std::optional<bool> channels_last{};
  bool lends_workspace = false;  ///< of just the bytes needed, and full of NaN
  std::optional<std::size_t> slab_bytes{};
};

struct NetworkRun {
  std::vector<Array> outputs{};
  std::size_t stray_writes = 0;
  Events events{};  ///< of the first `execute`
  Events planning_events{};
  bool repeats_exactly = true;
  std::vector<std::string> profiled{};  ///< "node: pass"
  std::string description{};
  std::size_t workspace_bytes = 0;
};

/// Executes once, and profiles once. The weights are overwritten with NaN before that.
[[nodiscard]] NetworkRun run_model(const Model& model, const NetworkSetup& setup, bool on_host);

/// Checks the outputs, the memory around them, the labels, and that `execute` neither allocates
/// nor fences, on the default execution space and on the host's. Returns the run on the host.
NetworkRun check(const Model& model, const NetworkSetup& setup = {});

/// How often the text has that part.
[[nodiscard]] int count_of(const std::string& text, const std::string& part);

}  // namespace voxfuse::test
