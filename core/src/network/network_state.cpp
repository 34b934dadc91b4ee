#include "network/network_state.hpp"

#include <algorithm>
#include <utility>
#include <voxfuse/error.hpp>

#include "tensor/layout.hpp"

namespace voxfuse::detail {

NetworkState::Planned::Planned(const std::shared_ptr<const Device>& device, NetworkSchedule network,
                               const NetworkOptions& options, bool converts, WeightPool& pool)
    : conversion(*device, network.inputs, likely_outputs(network, options), converts),
      workspace(*device, "network", conversion.bytes() + network.partitioning.workspace_bytes,
                network.inputs.front().spec.type, options),
      runner(device, std::move(network), {.defers_workspace = true}, &pool) {
  if (options.workspace || !options.defers_workspace) lend_to_runner(*device);
}

void NetworkState::Planned::lend_to_runner(const Device& device) {
  runner.set_workspace({workspace.data() + conversion.bytes(),
                        runner.network().partitioning.workspace_bytes, device.own_memory()});
}

NetworkState::NetworkState(std::shared_ptr<const Device> device, const Graph& graph,
                           const NetworkOptions& options, const NetworkState* sibling)
    : device_(std::move(device)),
      inputs_(graph.inputs()),
      outputs_(graph.outputs()),
      options_(options),
      pool_(sibling ? sibling->pool_for(*device_) : std::make_shared<WeightPool>()),
      weights_(*device_, graph, *pool_, options.borrows_weights) {
  const auto lock = pool_->lock();
  if (sibling && !options_.channels_last)
    options_.channels_last = sibling->runner().network().channels_last;
  std::vector<Graph::Port> narrow_inputs;
  for (const Node& node : nodes_of(graph)) {
    if (node.is<InputPort>() && !is_wide_port(node))
      narrow_inputs.push_back(node.get<InputPort>().port);
  }
  const auto is_of_another_type = [&](const Graph::Port& port) {
    const auto given = options.outputs.find(port.name);
    return given != options.outputs.end() && given->second.type != port.spec.type;
  };
  converted_ =
      converted_type(narrow_inputs, options.arithmetic,
                     options.converts || std::ranges::any_of(outputs_, is_of_another_type));
  const Graph running = as_it_runs(weights_.own(graph));
  for (const Graph::Port& port : running.outputs()) {
    if (const auto given = options_.outputs.find(port.name);
        converted_ && given != options_.outputs.end())
      given->second = contiguous_like(given->second.strides, port.spec.type, given->second.shape);
  }
  plan(running, sibling ? sibling->runner().precedents() : Precedents{});
}

std::shared_ptr<WeightPool> NetworkState::pool_for(const Device& device) const {
  if (device.name() != device_->name() || device.number() != device_->number())
    throw Error("shares_weights_with", "is a network of another device");
  return pool_;
}

Graph NetworkState::as_it_runs(const Graph& graph) const {
  return converted_ ? with_input_type(graph, *converted_) : graph;
}

void NetworkState::plan(const Graph& graph, const Precedents& precedents) {
  NetworkSchedule network = schedule_network(device_, graph, options_, precedents);
  Partitioning partitioning = weights().empty() ? Partitioning{} : network.partitioning;
  planned_ = std::make_unique<Planned>(device_, std::move(network), options_,
                                       converted_.has_value(), *pool_);
  if (weights().empty()) return;
  structure_ = structure_of(nodes_of(graph));
  weights_.follow(nodes_of(graph), std::move(partitioning));
}

void NetworkState::enqueue(const Ports& ports, const Runner::PartitionLaunched& launched) const {
  const auto& [conversion, workspace, runner] = *planned_;
  runner.bind(conversion.bind(ports, workspace.data(), workspace.lent()));
  conversion.copy_inputs();
  runner.run_partitions(launched);
  conversion.copy_outputs();
}

void NetworkState::set_workspace(const Workspace& workspace) {
  planned_->workspace.lend(workspace);
  planned_->lend_to_runner(*device_);
  options_.workspace = workspace;
}

void NetworkState::set_weights(std::span<const NamedInput> values) {
  const NamedWeights::Given weights = weights_.checked(values);
  if (weights.empty()) return;
  const auto lock = pool_->lock();
  const bool has_siblings = pool_.use_count() > 1;
  if (weights_.reach_partitions(weights)) {
    const std::vector<bool> changed = weights_.substitute(weights, has_siblings);
    return planned_->runner.set_constants(weights_.partitioning(), changed, *pool_, has_siblings);
  }
  weights_.remake(weights, [&](const Graph& given) {
    NamedWeights::check_outputs(given, outputs_);
    const Graph graph = as_it_runs(given);
    Runner& runner = planned_->runner;
    if (structure_of(nodes_of(graph)) != structure_)
      return plan(graph, runner.network().precedents);
    Partitioning fresh = partition_for(*device_, nodes_of(graph), options_, runner.network());
    // How many matrices a bias lists depends on its values.
    if (!std::ranges::equal(fresh.partitions, weights_.partitioning().partitions, {},
                            &Partition::further_sources, &Partition::further_sources))
      return plan(graph, runner.network().precedents);
    runner.set_constants(fresh, std::vector(fresh.partitions.size(), true), *pool_, has_siblings);
    weights_.follow(nodes_of(graph), std::move(fresh));
  });
}

}  // namespace voxfuse::detail
