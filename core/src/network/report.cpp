// What a network says of itself.
#include "common/text.hpp"
#include "network/runner.hpp"

namespace voxfuse::detail {
namespace {

std::string bytes_text(const Place& place) {
  return size_text(static_cast<std::size_t>(place.spec.shape.elements()) *
                   size_of(place.spec.type));
}

std::string move_text(const Stage& stage) {
  if (const auto* pick = std::get_if<Pick>(&stage.work)) return pick->search ? "argmax" : "copy";
  const auto* resampling = std::get_if<Resampling>(&stage.work);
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

std::vector<std::string> launch_texts(const Runner& runner, std::size_t stage) {
  if (const Executor* executor = runner.executor(stage)) {
    return launch_texts(executor->schedule(), executor->constants().folded());
  }
  const Stage& move = runner.network().cut.stages[stage];
  return {text(move_text(move), " (reads ", bytes_text(move.source), ", writes ",
               bytes_text(move.target), ')')};
}

std::string describe(const Runner& runner) {
  const NetworkSchedule& network = runner.network();
  std::string lines = ports_text("input", network.inputs) + ports_text("output", network.outputs);
  lines += text("inner tensors: ", to_string(network.inner),
                network.channels_last ? ", channels-last" : ", row-major", ", on ",
                runner.device().name(), '\n');
  std::size_t passes = 0;
  for (std::size_t index = 0; index < network.cut.stages.size(); ++index) {
    const Stage& stage = network.cut.stages[index];
    lines += text(stage.name, ": ", stage.source.spec.shape);
    if (stage.target) lines += text(" -> ", stage.target.spec.shape);
    if (const Executor* executor = runner.executor(index)) {
      const Schedule& schedule = executor->schedule();
      if (schedule.geometry)
        lines += text(", ", layer_text(*schedule.geometry), ", engine ", schedule.chosen.name);
    }
    lines += '\n';
    for (const std::string& launch : launch_texts(runner, index))
      lines += text("  pass ", ++passes, ": ", launch, '\n');
  }
  return lines + text("workspace: ", size_text(network.cut.workspace_bytes),
                      "\nconstants: ", size_text(runner.constant_bytes()), '\n');
}

}  // namespace voxfuse::detail
