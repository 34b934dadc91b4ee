#include "mpi/distributed.hpp"

#include <algorithm>
#include <map>
#include <voxfuse/mpi/network.hpp>
#include <voxfuse/mpi/streamed_network.hpp>

#include "core/harness/event_recorder.hpp"
#include "core/harness/staged_model.hpp"

namespace voxfuse::test {
namespace {

using Space = Kokkos::DefaultExecutionSpace;

Extents extents_of(const Box& box) { return {box.extents.begin(), box.extents.end()}; }

/// Calls `visit(position in the whole, position in the box)`.
template <class Visit>
void for_each_in(const Box& box, const Extents& whole, const Visit& visit) {
  for_each_index(extents_of(box), [&](const Extents& index, std::size_t position) {
    std::size_t in_whole = 0;
    for (std::size_t axis = 0; axis < index.size(); ++axis)
      in_whole = in_whole * whole[axis] + box.start[axis] + index[axis];
    visit(in_whole, position);
  });
}

std::vector<const Array*> inputs_of(const Model& model) {
  std::vector<const Array*> inputs;
  for (const Model::Node& node : model.nodes()) {
    if (node.kind == Model::Kind::input) inputs.push_back(&node.value);
  }
  return inputs;
}

std::vector<OutputPart> blank_outputs(const Model& model) {
  std::vector<OutputPart> parts;
  for (const int value : model.outputs())
    parts.push_back({filled(model.shape(value), 0), filled(model.shape(value), 0)});
  return parts;
}

template <class Values>
void record(OutputPart& part, const Box& box, const Values& values) {
  for_each_in(box, part.values.shape, [&](std::size_t in_whole, std::size_t in_box) {
    part.values.values[in_whole] = values[in_box];
    ++part.counts.values[in_whole];
  });
}

template <class Element>
BoxReader reader_of(const Array& whole, const std::function<void()>& reading) {
  return [&](const Box& box, void* values) {
    if (reading) reading();
    for_each_in(box, whole.shape, [&](std::size_t in_whole, std::size_t in_box) {
      static_cast<Element*>(values)[in_box] = static_cast<Element>(whole.values.at(in_whole));
    });
  };
}

template <class Element>
BoxWriter writer_of(OutputPart& part) {
  return [&](const Box& box, const void* values) {
    record(part, box, static_cast<const Element*>(values));
  };
}

/// Contiguous Views need none, as they follow the strides of the graph.
std::map<std::string, TensorSpec> layouts_of(const Model& model, const Graph& graph,
                                             const RankSetup& setup, const Box& block) {
  std::map<std::string, TensorSpec> layouts;
  if (setup.common.input == Layout::right || setup.common.input == Layout::left) return layouts;
  const mpi::Network asked(Space(), setup.communicator, graph, block);
  for (const Graph::Port& port : graph.inputs()) {
    layouts[port.name] =
        to_spec(extents_of(asked.input_box(port.name)), setup.common.input, model.precision());
  }
  return layouts;
}

mpi::OutputLayout output_layout_of(const RankSetup& setup) {
  if (!setup.declares_output_layout) return mpi::OutputLayout::any;
  return setup.common.output == Layout::left ? mpi::OutputLayout::left : mpi::OutputLayout::right;
}

}  // namespace

RankRun run_distributed(const Model& model, const RankSetup& setup) {
  const StagedModel staged(model, setup.common, false);
  const Box block = setup.block.value_or(mpi::even_block(setup.communicator, staged.graph));
  const mpi::Network network(Space(), setup.communicator, staged.graph, block,
                             {.math = setup.common.math,
                              .inputs = layouts_of(model, staged.graph, setup, block),
                              .channels_last = setup.channels_last,
                              .output_layout = output_layout_of(setup)});
  staged.overwrite_constants();
  RankRun run{.outputs = blank_outputs(model),
              .halo_bytes = network.halo_bytes(),
              .memory_bytes = network.memory_bytes(),
              .description = network.describe()};

  std::vector<Staged> inputs;
  std::vector<NamedInput> named_inputs;
  for (const Array* whole : inputs_of(model)) {
    const std::string& name = network.inputs()[inputs.size()].name;
    const Box box = network.input_box(name);
    Array part = filled(extents_of(box), 0);
    for_each_in(box, whole->shape, [&](std::size_t in_whole, std::size_t in_box) {
      part.values[in_box] = whole->values[in_whole];
    });
    inputs.emplace_back(part, setup.common.input, model.precision(), false);
    named_inputs.emplace_back(name, inputs.back().tensor());
  }
  std::vector<Staged> outputs;
  std::vector<NamedOutput> named_outputs;
  for (const Graph::Port& port : network.outputs()) {
    run.boxes.push_back(network.output_box(port.name));
    outputs.emplace_back(filled(extents_of(run.boxes.back()), unwritten), setup.common.output,
                         model.precision(), false);
    named_outputs.emplace_back(port.name, outputs.back().tensor());
  }
  {
    const EventRecorder recorder(run.events);
    network.execute(named_inputs, named_outputs);
  }
  std::vector<Array> results;
  results.reserve(outputs.size());
  for (const Staged& output : outputs) {
    results.push_back(output.read());
    run.stray_writes += output.changes(false);
    output.overwrite_with_nan();
  }
  network.execute(named_inputs, named_outputs);
  for (std::size_t port = 0; port < outputs.size(); ++port) {
    record(run.outputs[port], run.boxes[port], results[port].values);
    run.repeats_exactly &= outputs[port].read().values == results[port].values;
  }
  for (const Staged& input : inputs) run.stray_writes += input.changes(true);
  return run;
}

RankRun run_streamed(const Model& model, double times_least, const std::function<void()>& reading) {
  const StagedModel staged(model, {}, false);
  std::size_t least = 0;
  try {
    const mpi::StreamedNetwork refused(Space(), MPI_COMM_WORLD, staged.graph, {.memory = 0});
  } catch (const BudgetTooSmall& refusal) {
    least = refusal.least();
  }
  const mpi::StreamedNetwork network(
      Space(), MPI_COMM_WORLD, staged.graph,
      {.memory = static_cast<std::size_t>(times_least * static_cast<double>(least))});
  RankRun run{.outputs = blank_outputs(model), .description = network.describe()};
  const bool is_double = model.precision() == Precision::float64;
  std::map<std::string, BoxReader> readers;
  for (const Array* whole : inputs_of(model)) {
    readers.emplace(network.inputs()[readers.size()].name,
                    (is_double ? reader_of<double> : reader_of<float>)(*whole, reading));
  }
  std::map<std::string, BoxWriter> writers;
  for (OutputPart& part : run.outputs) {
    writers.emplace(network.outputs()[writers.size()].name,
                    (is_double ? writer_of<double> : writer_of<float>)(part));
  }
  network.execute(readers, writers);
  return run;
}

}  // namespace voxfuse::test
