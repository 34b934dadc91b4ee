#include "core/harness/networked.hpp"

#include <algorithm>

#include "core/harness/event_recorder.hpp"
#include "core/harness/staged_model.hpp"

namespace voxfuse::test {
namespace {

template <class Named>
std::vector<Named> named(const std::vector<Graph::Port>& ports,
                         const std::vector<Staged>& tensors) {
  std::vector<Named> result;
  for (std::size_t port = ports.size(); port-- > 0;)
    result.emplace_back(ports[port].name, tensors[port].tensor());
  return result;
}

template <class Space>
NetworkRun run_on(const StagedModel& staged, const NetworkSetup& setup) {
  using Bytes = Kokkos::View<unsigned char*, typename Space::memory_space>;
  NetworkOptions options{.math = setup.common.math,
                         .channels_last = setup.channels_last,
                         .tuning = setup.common.measures ? Tuning::measure : Tuning::estimate,
                         .without_engines = setup.common.without_engines};
  options.slab_bytes = setup.slab_bytes.value_or(options.slab_bytes);
  for (std::size_t port = 0; setup.common.output_planned && port < staged.outputs.size(); ++port) {
    options.outputs[staged.graph.outputs()[port].name] = staged.outputs[port].tensor().spec();
  }
  constexpr std::size_t guard_bytes = 4096;
  Bytes lent;
  if (setup.lends_workspace) {
    const std::size_t bytes = Network(Space(), staged.graph, options).workspace_bytes();
    lent = Bytes("lent", bytes + guard_bytes);
    Kokkos::deep_copy(lent, Staged::nan_byte);
    options.workspace = Workspace(Kokkos::subview(lent, Kokkos::make_pair(std::size_t{0}, bytes)));
  }
  NetworkRun run;
  const Network network = [&] {
    const EventRecorder recorder(run.planning_events);
    return Network(Space(), staged.graph, options);
  }();
  staged.overwrite_constants();
  const auto inputs = named<NamedInput>(network.inputs(), staged.inputs);
  const auto outputs = named<NamedOutput>(network.outputs(), staged.outputs);
  {
    const EventRecorder recorder(run.events);
    network.execute(inputs, outputs);
  }
  Space().fence();
  for (const Staged& output : staged.outputs) run.outputs.push_back(output.read());
  for (const PassTime& time : network.profile(inputs, outputs)) {
    if (time.seconds >= 0) run.profiled.push_back(time.node + ": " + time.pass);
  }
  for (std::size_t port = 0; port < outputs.size(); ++port) {
    const std::vector<double> again = staged.outputs[port].read().values;
    run.repeats_exactly = run.repeats_exactly &&
                          std::ranges::equal(std::as_bytes(std::span(again)),
                                             std::as_bytes(std::span(run.outputs[port].values)));
    run.stray_writes += staged.outputs[port].changes(false);
  }
  for (const Staged& input : staged.inputs) run.stray_writes += input.changes(true);
  run.workspace_bytes = network.workspace_bytes();
  run.description = network.describe();
  const auto guard = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), lent);
  for (std::size_t byte = run.workspace_bytes; byte < guard.size(); ++byte) {
    run.stray_writes += guard(byte) == Staged::nan_byte ? 0 : 1;
  }
  return run;
}

}  // namespace

NetworkRun run_model(const Model& model, const NetworkSetup& setup, bool on_host) {
  const StagedModel staged(model, setup.common, on_host);
  if (on_host) return run_on<Kokkos::DefaultHostExecutionSpace>(staged, setup);
  return run_on<Kokkos::DefaultExecutionSpace>(staged, setup);
}

}  // namespace voxfuse::test
