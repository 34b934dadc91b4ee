// What a network says of itself.
#include "common/text.hpp"
#include "network/runner.hpp"

namespace voxfuse::detail {
namespace {

std::size_t bytes_in(const Place& place) { return dense_bytes(place.spec.shape, place.spec.type); }

std::string move_text(const Partition& partition) {
  if (const auto* pick = std::get_if<Pick>(&partition.work))
    return pick->search ? "argmax" : "copy";
  if (const auto* function = std::get_if<Function>(&partition.work))
    return std::string(name_of(*function));
  if (const auto* attention = std::get_if<Attention>(&partition.work))
    return attention->has_values ? "attention" : "matmul";
  if (std::holds_alternative<Correlation>(partition.work)) return "correlate";
  if (std::holds_alternative<Take>(partition.work)) return "take";
  if (std::holds_alternative<Scattering>(partition.work)) return "scatter";
  if (std::holds_alternative<GridSample>(partition.work)) return "grid sample";
  const auto* resampling = std::get_if<Resampling>(&partition.work);
  return resampling ? resampling->label : "merge summaries";
}

std::string ports_text(const char* kind, const std::vector<Graph::Port>& ports) {
  std::string lines;
  for (const Graph::Port& port : ports) {
    lines +=
        text(kind, " \"", port.name, "\": ", to_string(port.spec.type), ' ', port.spec.shape, '\n');
  }
  return lines;
}

}  // namespace

std::vector<std::string> launch_texts(const Runner& runner, std::size_t partition) {
  if (const Executor* executor = runner.executor(partition)) {
    return launch_texts(executor->schedule(), executor->constants().folded());
  }
  const Partition& move = runner.network().partitioning.partitions[partition];
  std::size_t read = 0;
  for (const Place* place : reads_of(move)) read += bytes_in(*place);
  return {text(move_text(move), " (reads ", size_text(read), ", writes ",
               size_text(bytes_in(move.target)), ')')};
}

std::string describe(const Runner& runner) {
  const NetworkSchedule& network = runner.network();
  std::string lines = ports_text("input", network.inputs) + ports_text("output", network.outputs);
  lines += text("inner tensors: ", to_string(network.inner),
                network.channels_last ? ", channels-last" : ", row-major", ", on ",
                runner.device().name(), '\n');
  std::size_t passes = 0;
  for (std::size_t index = 0; index < network.partitioning.partitions.size(); ++index) {
    const Partition& partition = network.partitioning.partitions[index];
    lines += text(partition.name, ": ", partition.source.spec.shape);
    if (partition.target) lines += text(" -> ", partition.target.spec.shape);
    if (const Executor* executor = runner.executor(index)) {
      const Schedule& schedule = executor->schedule();
      if (schedule.geometry)
        lines += text(", ", layer_text(*schedule.geometry), ", engine ", schedule.chosen.name);
    }
    if (const auto found = network.correlators.find(index); found != network.correlators.end())
      lines += text(", engine ", found->second->name(), ", ", found->second->parts(), " part(s)");
    lines += '\n';
    for (const std::string& launch : launch_texts(runner, index))
      lines += text("  pass ", ++passes, ": ", launch, '\n');
  }
  return lines + text("workspace: ", size_text(network.partitioning.workspace_bytes),
                      "\nconstants: ", size_text(runner.constant_bytes()), '\n');
}

}  // namespace voxfuse::detail
