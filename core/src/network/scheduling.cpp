#include "network/scheduling.hpp"

#include <algorithm>
#include <iterator>
#include <numeric>
#include <utility>
#include <voxfuse/detail/element_types.hpp>
#include <voxfuse/error.hpp>

#include "common/text.hpp"
#include "network/move_tiling.hpp"
#include "network/rewrites.hpp"
#include "network/tensors_in.hpp"
#include "plan/draft.hpp"
#include "plan/transposition.hpp"
#include "tensor/layout.hpp"
#include "tensor/lifting.hpp"

namespace voxfuse::detail {
namespace {

/// Runs `body`, and adds the node's name to an Error.
template <class Body>
void at_node(const std::string& name, const Body& body) {
  try {
    body();
  } catch (const Error& error) {
    const std::string problem = text(error.problem(), " (at the node \"", name, "\")");
    if (dynamic_cast<const OutOfMemory*>(&error)) throw OutOfMemory(error.argument(), problem);
    throw Error(error.argument(), problem);
  }
}

void check_limits(const Nodes& nodes, ElementType type, ElementType inner) {
  const std::vector<std::vector<int>> readers = readers_in(nodes);
  for (int index = 0; index < std::ssize(nodes); ++index) {
    const Node& node = nodes[index];
    if (node.largest_exact > static_cast<double>(largest_exact_in(inner))) {
      throw Error("graph",
                  text("has integers at the node \"", name_of(nodes, index), "\" that may pass ",
                       largest_exact_in(inner), ", and its inner tensors of ", to_string(inner),
                       " would round them; choose another math mode or type"));
    }
    if (readers[index].empty() || !node.kind().check_limits) continue;
    at_node(name_of(nodes, index),
            [&] { node.kind().check_limits(node, nodes[node.sources[0]].shape, type); });
  }
}

/// Takes the precedent's engine and format, so that their packed weights are the same.
void follow(const Precedent& precedent, const std::shared_ptr<const Device>& device, Recipe recipe,
            PlanOptions options, Schedule& schedule) {
  if (schedule.chosen.name == precedent.engine &&
      schedule.chosen.engine->format() == precedent.format)
    return;
  recipe.format = precedent.format;
  options.engine = precedent.engine;
  try {
    schedule = make_schedule(device, recipe, schedule.input, options);
  } catch (const Error&) {
    return;  // the engine declines, so this layer packs its own weights
  }
}

double seconds_to_pack_on_host(const Device& device, const Schedule& schedule) {
  constexpr double for_a_weight = 2e-8;
  constexpr double for_a_download = 5e-5;  // which leaves a GPU idle
  if (!schedule.geometry || !dynamic_cast<const HostPackedEngine*>(schedule.chosen.engine.get()))
    return 0;
  return for_a_weight * static_cast<double>(schedule.geometry->weight_count()) +
         (device.is_cpu() ? 0 : for_a_download);
}

/// For weights that are packed at each run. Doing that on the host pays only with many voxels.
void count_packing(const std::shared_ptr<const Device>& device, const Recipe& recipe,
                   PlanOptions options, Schedule& schedule) {
  const auto seconds = [&](const Schedule& one) {
    return estimate_seconds(one, *device) + seconds_to_pack_on_host(*device, one);
  };
  for (Schedule next = schedule; seconds_to_pack_on_host(*device, next) > 0;) {
    options.without_engines.push_back(next.chosen.name);
    try {
      next = make_schedule(device, recipe, schedule.input, options);
    } catch (const Error&) {
      return;  // no other engine takes the layer
    }
    if (seconds(next) < seconds(schedule)) schedule = next;
  }
}

void schedule_partition(const std::shared_ptr<const Device>& device, const NetworkOptions& options,
                        Partition& partition, NetworkSchedule& network) {
  Schedule& schedule = network.schedules.emplace_back();
  const TensorSpec& target = partition.target.spec;
  const auto add_scratch = [&](std::size_t bytes) {
    partition.scratch = static_cast<int>(network.partitioning.stores.size());
    network.partitioning.stores.push_back({Store::Home::workspace, bytes});
  };
  if (std::holds_alternative<Correlation>(partition.work)) {
    const Geometry geometry = correlated_geometry(partition);
    const TensorSpec& outputs = partition.source.spec;
    const TensorSpec& inputs = partition.further_sources.front().spec;
    const auto& correlator = network.correlators[network.schedules.size() - 1] =
        device->correlator({geometry, network.arithmetic, network.may_round, outputs.type,
                            inputs.type, outputs.strides[c_axis] == 1, inputs.strides[c_axis] == 1},
                           options.without_engines);
    add_scratch(dense_bytes({correlator->parts(), geometry.weight_count()}, network.arithmetic));
    network.seconds += correlator->seconds();
  }
  if (!std::holds_alternative<Fused>(partition.work)) {
    // Tiling throws if the pass is too large to be launched.
    if (std::holds_alternative<Pick>(partition.work))
      tile_pick(partition.source.spec.strides, target, false);
    if (std::holds_alternative<Resampling>(partition.work)) tile_resample(lifted(target));
    return;
  }
  const PlanOptions plan{.output = partition.target ? std::optional(lifted(target)) : std::nullopt,
                         .math = options.math,
                         .tuning = options.tuning,
                         .without_engines = options.without_engines};
  schedule = make_schedule(device, recipe_of(partition), lifted(partition.source.spec), plan);
  if (options.is_trained) count_packing(device, recipe_of(partition), plan, schedule);
  if (const auto precedent = network.precedents.find(partition.name);
      schedule.geometry && precedent != network.precedents.end())
    follow(precedent->second, device, recipe_of(partition), plan, schedule);
  add_scratch(schedule.workspace_bytes);
  network.seconds += estimate_seconds(schedule, *device);
}

/// The workspace without the plans' own, which is not known before they are planned.
std::size_t likely_workspace(Partitioning& partitioning) {
  overwrite_last_reads(partitioning, {});
  place_stores(partitioning);
  return partitioning.workspace_bytes;
}

NetworkSchedule in_layout(const std::shared_ptr<const Device>& device, const Nodes& given,
                          const NetworkOptions& options, NetworkSchedule network,
                          bool channels_last) {
  network.channels_last = channels_last;
  network.may_round = options.math != Math::fp32;
  network.partitioning = partition_for(*device, given, options, network);
  for (Partition& partition : network.partitioning.partitions) {
    at_node(partition.name, [&] { schedule_partition(device, options, partition, network); });
  }
  overwrite_last_reads(network.partitioning, network.schedules);
  place_stores(network.partitioning);
  return network;
}

}  // namespace

std::vector<Graph::Port> likely_outputs(const NetworkSchedule& network,
                                        const NetworkOptions& options) {
  const TensorSpec& first_input = network.inputs.front().spec;
  std::vector<Graph::Port> outputs = network.outputs;
  for (Graph::Port& output : outputs) {
    const std::size_t rank = output.spec.shape.size();
    if (rank != first_input.shape.size() || rank > axis_count ||
        network.saved_outputs.contains(output.name))
      continue;
    std::vector<int> axes(rank);
    std::iota(axes.begin(), axes.end(), axis_count - static_cast<int>(rank));
    output.spec.strides = laid_out_like(first_input, output.spec.shape, axes).strides;
  }
  for (const auto& [name, spec] : options.outputs) {
    const auto output = std::ranges::find(outputs, name, &Graph::Port::name);
    if (output == outputs.end())
      throw Error("outputs", text('"', name, "\" is no output of the graph"));
    check_spec("outputs", spec);
    if (spec.shape != output->spec.shape || spec.type != output->spec.type ||
        overlaps_itself(spec)) {
      throw Error("outputs",
                  text('"', name, "\" is ", to_string(spec.type), ' ', spec.shape, " with strides ",
                       spec.strides, "; it must be ", to_string(output->spec.type), ' ',
                       output->spec.shape, ", with no overlap"));
    }
    if (!network.saved_outputs.contains(name)) output->spec = spec;
  }
  return outputs;
}

Partitioning partition_for(const Device& device, const Nodes& given, const NetworkOptions& options,
                           const NetworkSchedule& network) {
  const bool channels_last = network.channels_last;
  const Estimator estimator(device, options, network.arithmetic, network.inner, channels_last,
                            network.precedents);
  const auto large = static_cast<std::int64_t>(
      std::max<std::size_t>(options.slab_bytes / size_of(network.arithmetic), 1));
  const auto partitioning_of = [&](const Nodes& nodes) {
    const auto applies_prologue = [&](int index, bool saves_copy) {
      const Node& node = nodes[index];
      const Shape& source = nodes[node.sources[0]].shape;
      return estimator.prologue_pays(make_geometry(node.get<Convolution>(), lifted(source)),
                                     source.elements() > large, saves_copy);
    };
    return partition_graph(nodes, {network.arithmetic, network.inner, channels_last,
                                   likely_outputs(network, options), applies_prologue});
  };
  const auto peak_of = [&](const Nodes& nodes) {
    Partitioning partitioning = partitioning_of(nodes);
    return likely_workspace(partitioning);
  };
  std::set<std::string> merged;
  Nodes nodes = with_upsampling_merged(
      with_siblings_joined(with_biases_listed(with_moves_joined(given), device, merged), device,
                           estimator),
      device, estimator);
  const std::multiset<std::string> before = weight_names_in(given);
  const std::multiset<std::string> after = weight_names_in(nodes);
  Partitioning partitioning = partitioning_of(with_less_memory(std::move(nodes), large, peak_of));
  std::ranges::set_difference(before, after, std::inserter(merged, merged.end()));
  partitioning.merged_weights = std::move(merged);
  return partitioning;
}

Recipe recipe_of(const Partition& partition) {
  static const Tail no_head;
  const auto& fused = std::get<Fused>(partition.work);
  Links links{.hides_output = fused.hides_target,
              .has_output = static_cast<bool>(partition.target)};
  if (fused.prologue) links.prologue = fused.prologue->rows;
  if (fused.statistics) links.statistics = fused.statistics->rows;
  if (fused.summary) links.summary = fused.summary->reducer;
  return {no_head, fused.convolution ? &*fused.convolution : nullptr, fused.tail, links};
}

ElementType inner_type(ElementType type, Math math) {
  if (type == ElementType::float32 && math == Math::fp16) return ElementType::float16;
  if (type == ElementType::float32 && math == Math::bf16) return ElementType::bfloat16;
  return type;
}

NetworkSchedule schedule_network(const std::shared_ptr<const Device>& device, const Graph& graph,
                                 const NetworkOptions& options, const Precedents& precedents) {
  const std::vector<Graph::Port> inputs = graph.inputs();
  if (inputs.empty()) throw Error("graph", "has no input");
  const ElementType type = inputs.front().spec.type;
  return schedule_nodes(device, nodes_of(graph), inputs, graph.outputs(), type,
                        inner_type(type, options.math), options, precedents);
}

NetworkSchedule schedule_nodes(const std::shared_ptr<const Device>& device, const Nodes& nodes,
                               std::vector<Graph::Port> inputs, std::vector<Graph::Port> outputs,
                               ElementType type, ElementType inner, const NetworkOptions& options,
                               const Precedents& precedents) {
  NetworkSchedule network{std::move(inputs), std::move(outputs), arithmetic_for(type), inner,
                          precedents};
  if (network.outputs.empty()) throw Error("graph", "has no output");
  check_limits(nodes, type, inner);
  for (const Node& node : nodes) {
    if (const auto* output = node.as<OutputPort>(); output && output->is_saved)
      network.saved_outputs.insert(output->port.name);
  }

  NetworkOptions estimating = options;
  estimating.tuning = Tuning::estimate;
  NetworkSchedule best = in_faster_layout(*device, options.channels_last, [&](bool channels_last) {
    return in_layout(device, nodes, estimating, network, channels_last);
  });
  if (options.tuning == Tuning::estimate) return best;
  return in_layout(device, nodes, options, network, best.channels_last);
}

}  // namespace voxfuse::detail
