// Plans a distributed network, together with the other ranks.
#pragma once

#include <memory>
#include <vector>
#include <voxfuse/detail/distributed_base.hpp>

#include <voxfuse/detail/peers.hpp>
#include "distributed/rank_plan.hpp"
#include "network/scheduling.hpp"

namespace voxfuse::detail {

/// One rank's part of a network, before it has memory.
struct RankSchedule {
  std::vector<Graph::Port> inputs{};  ///< of the graph
  std::vector<Graph::Port> outputs{};
  Nodes nodes{};
  ElementType arithmetic = ElementType::float32;
  bool takes_any_outputs = true;
  RankPlan plan{};
  std::vector<std::vector<NetworkSchedule>> pieces{};  ///< for each sweep
  double seconds = 0;                                  ///< an estimate
};

/// Checks its arguments, also against those of the other ranks. If one rank throws, all do.
RankSchedule schedule_rank(const std::shared_ptr<const Device>& device, Peers& peers,
                           const Graph& graph, const Box& block,
                           const mpi::NetworkOptions& options);

}  // namespace voxfuse::detail
