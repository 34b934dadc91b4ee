// Partitions a graph for a device, and plans each of its partitions.
#pragma once

#include <map>
#include <memory>
#include <vector>
#include <voxfuse/detail/network_base.hpp>

#include "network/estimator.hpp"
#include "network/partitioning.hpp"
#include "plan/planner.hpp"

namespace voxfuse::detail {

/// A network before it has memory.
struct NetworkSchedule {
  std::vector<Graph::Port> inputs;
  std::vector<Graph::Port> outputs;
  ElementType arithmetic;
  ElementType inner;
  Precedents precedents{};
  std::set<std::string> saved_outputs{};  ///< see `OutputPort::is_saved`
  bool channels_last = false;
  bool may_round = false;  ///< the operands of products, as the math mode allows
  Partitioning partitioning{};
  std::vector<Schedule> schedules{};  ///< of each partition; empty unless it is `Fused`
  std::map<std::size_t, std::shared_ptr<const Correlator>> correlators{};  ///< by their partitions
  double seconds = 0;                                                      ///< an estimate
};

/// What `schedule_in(channels_last)` gives for the wanted layout of inner tensors, or else for the
/// one whose `seconds` are fewer.
template <class ScheduleIn>
auto in_faster_layout(const Device& device, std::optional<bool> wanted,
                      const ScheduleIn& schedule_in) {
  auto first = schedule_in(wanted.value_or(false));
  // The CPU engines transpose channels-last tensors, which never pays.
  if (wanted || device.reaches(MemoryKind::host)) return first;
  auto second = schedule_in(true);
  constexpr double clear_gain = 0.99;  // where they tie, rows are the safer choice
  return std::move(second.seconds < clear_gain * first.seconds ? second : first);
}

/// That in which a network of Views of this type stores its inner tensors.
ElementType inner_type(ElementType type, Math math);

/// Checks the graph and the options.
NetworkSchedule schedule_network(const std::shared_ptr<const Device>& device, const Graph& graph,
                                 const NetworkOptions& options, const Precedents& precedents = {});

/// The same for nodes that have these ports. `type` is that of the graph's values.
NetworkSchedule schedule_nodes(const std::shared_ptr<const Device>& device, const Nodes& nodes,
                               std::vector<Graph::Port> inputs, std::vector<Graph::Port> outputs,
                               ElementType type, ElementType inner, const NetworkOptions& options,
                               const Precedents& precedents = {});

/// The first step of those two. It needs only the network's ports, types and layout.
Partitioning partition_for(const Device& device, const Nodes& given, const NetworkOptions& options,
                           const NetworkSchedule& network);

/// In the layouts that the network is tuned for.
std::vector<Graph::Port> likely_outputs(const NetworkSchedule& network,
                                        const NetworkOptions& options);

/// The most that a `Runner` allocates beside its workspace. It takes as long as packing the
/// weights.
std::size_t constant_bytes_of(const Device& device, const NetworkSchedule& network);

/// It borrows from the partition.
Recipe recipe_of(const Partition& partition);

}  // namespace voxfuse::detail
