#include <algorithm>
#include <utility>
#include <voxfuse/detail/distributed_base.hpp>
#include <voxfuse/error.hpp>

#include "common/text.hpp"
#include "distributed/rank_state.hpp"

namespace voxfuse::detail {
namespace {

std::size_t port_named(const std::vector<Graph::Port>& ports, const std::string& name,
                       const char* kind) {
  const auto found = std::ranges::find(ports, name, &Graph::Port::name);
  if (found == ports.end())
    throw Error("name", text('"', name, "\" is no ", kind, " of the graph"));
  return found - ports.begin();
}

std::string rank_sweep_text(const RankRunner& runner, std::size_t index) {
  const RankSweep& sweep = runner.schedule().plan.sweeps[index];
  const std::size_t pieces = sweep.pieces.size();
  std::string lines = text("sweep ", index + 1, ": sends ", size_text(bytes_in(sweep.sends)),
                           " in ", sweep.sends.size(), " messages, ");
  if (pieces == 0) return lines + "computes nothing\n";
  lines += pieces == 1
               ? "computes one box\n"
               : text("computes the interior meanwhile, then a shell of ", pieces - 1, '\n');
  const Runner& first = runner.piece(index, 0);
  for (std::size_t partition = 0; partition < first.network().partitioning.partitions.size();
       ++partition) {
    const Executor* const executor = first.executor(partition);
    lines += text("  ", first.network().partitioning.partitions[partition].name, ": ",
                  first.network().partitioning.partitions[partition].source.spec.shape);
    if (executor && executor->schedule().geometry)
      lines += ", engine " + executor->schedule().chosen.name;
    lines += text("\n    ", joined(launch_texts(first, partition), "\n    "), '\n');
  }
  return lines;
}

}  // namespace

Box even_block_of(const Graph& graph, int rank, int ranks) {
  const Nodes& nodes = nodes_of(graph);
  return even_blocks(volume_of(nodes, volume_axes_of(nodes)), ranks)[rank];
}

DistributedBase::DistributedBase(std::shared_ptr<const Device> device,
                                 const std::shared_ptr<Peers>& peers, const Graph& graph,
                                 const Box& block, const mpi::NetworkOptions& options) {
  state_.emplace(std::move(device), peers, graph, block, options);
}

const std::vector<Graph::Port>& DistributedBase::inputs() const { return state_->inputs; }
const std::vector<Graph::Port>& DistributedBase::outputs() const { return state_->outputs; }
const std::vector<Graph::Port>& DistributedBase::weights() const { return state_->weights; }

void DistributedBase::set_weights(NamedList<NamedInput> weights) { state_->set_weights(weights); }

Box DistributedBase::input_box(const std::string& name) const {
  return state_->runner().schedule().plan.buffers[port_named(inputs(), name, "input")].box;
}

Box DistributedBase::output_box(const std::string& name) const {
  const std::size_t buffer = inputs().size() + port_named(outputs(), name, "output");
  return state_->runner().schedule().plan.buffers[buffer].box;
}

std::size_t DistributedBase::memory_bytes() const { return state_->runner().memory_bytes(); }

std::size_t DistributedBase::halo_bytes() const {
  std::size_t bytes = 0;
  for (const RankSweep& sweep : state_->runner().schedule().plan.sweeps)
    bytes += bytes_in(sweep.sends);
  return bytes;
}

std::string DistributedBase::describe() const {
  const Peers& peers = state_->runner().peers();
  std::string lines =
      text("rank ", peers.rank(), " of ", peers.size(), "; halos go ",
           peers.takes_device_memory() ? "straight to MPI" : "through the host", '\n');
  for (const bool is_input : {true, false}) {
    for (const Graph::Port& port : is_input ? inputs() : outputs()) {
      const Box box = is_input ? input_box(port.name) : output_box(port.name);
      lines += text(is_input ? "input \"" : "output \"", port.name, "\": ", box.extents, " from ",
                    box.start, " of ", to_string(port.spec.type), ' ', port.spec.shape, '\n');
    }
  }
  for (std::size_t sweep = 0; sweep < state_->runner().schedule().plan.sweeps.size(); ++sweep)
    lines += rank_sweep_text(state_->runner(), sweep);
  return lines + text("memory: ", size_text(memory_bytes()), '\n');
}

void DistributedBase::execute(NamedList<NamedInput> inputs, NamedList<NamedOutput> outputs) const {
  state_->runner().execute({inputs, outputs});
}

}  // namespace voxfuse::detail
