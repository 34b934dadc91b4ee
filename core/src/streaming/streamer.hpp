// The plan of a streamed network: its sweeps, their blocks, and what is kept between them.
#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <string>
#include <vector>
#include <voxfuse/detail/streamed_base.hpp>

#include "streaming/sweep_plan.hpp"

namespace voxfuse::detail {

/// Unless one is given, the ranks of a machine share what is free there.
std::size_t own_budget(std::optional<std::size_t> given, const Device& device, const Ranks& ranks);

/// What this rank keeps of a value that is neither an output nor a summary.
struct Holding {
  Box box;  ///< its own part, and the margins that it reads
  std::size_t first_sweep;
  std::size_t last_sweep;
};

class Streamer {
 public:
  Streamer(std::shared_ptr<const Device> device, const Graph& graph, const StreamOptions& options,
           std::shared_ptr<Peers> peers);

  [[nodiscard]] const StreamOptions& options() const { return options_; }
  [[nodiscard]] const StreamSetting& setting() const { return setting_; }
  [[nodiscard]] const Ranks& ranks() const { return ranks_; }
  [[nodiscard]] const std::vector<Graph::Port>& inputs() const { return inputs_; }
  [[nodiscard]] const std::vector<Graph::Port>& outputs() const { return outputs_; }
  [[nodiscard]] const SweepPlan& plan() const { return *plan_; }
  [[nodiscard]] const Blockings& blockings() const { return blockings_; }
  /// For each sweep. They are all alike where the budget allows, so that they are made once.
  [[nodiscard]] const std::vector<Allocations>& allocations() const { return allocations_; }
  [[nodiscard]] const std::map<int, Holding>& holdings() const { return holdings_; }

  [[nodiscard]] std::size_t memory_bytes() const;
  [[nodiscard]] std::size_t scratch_bytes() const;
  [[nodiscard]] std::string describe() const;

 private:
  using SweepPlans = std::vector<std::unique_ptr<const SweepPlan>>;

  [[nodiscard]] SweepPlans plans_of(const Graph& graph) const;
  void choose_among(SweepPlans plans);
  /// False if none fits the budget.
  bool take_fastest(SweepPlans& plans);
  void share_allocations();
  void list_holdings();

  StreamOptions options_;
  Ranks ranks_;
  std::vector<Graph::Port> inputs_;
  std::vector<Graph::Port> outputs_;
  StreamSetting setting_;
  std::size_t budget_ = 0;
  std::unique_ptr<const SweepPlan> plan_;
  Blockings blockings_;
  std::vector<Allocations> allocations_;
  std::map<int, Holding> holdings_;
};

/// Of the sweeps that this rank takes part in, by the cost model.
double estimated_seconds(const Blockings& blockings);

/// Is `StreamedBase::execute`.
StreamTimes run_stream(const Streamer& streamer, const std::map<std::string, BoxReader>& inputs,
                       const std::map<std::string, BoxWriter>& outputs);

}  // namespace voxfuse::detail
