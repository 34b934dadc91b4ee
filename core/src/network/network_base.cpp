#include <utility>
#include <voxfuse/detail/network_base.hpp>
#include <voxfuse/detail/stopwatch.hpp>
#include <voxfuse/error.hpp>

#include "network/runner.hpp"

namespace voxfuse::detail {

NetworkBase::NetworkBase(std::shared_ptr<const Device> device, const Graph& graph,
                         const NetworkOptions& options) {
  NetworkSchedule network = schedule_network(device, graph, options);
  runner_.emplace(std::move(device), std::move(network), options);
}

const std::vector<Graph::Port>& NetworkBase::inputs() const { return runner_->network().inputs; }

const std::vector<Graph::Port>& NetworkBase::outputs() const { return runner_->network().outputs; }

std::size_t NetworkBase::workspace_bytes() const {
  return runner_->network().partitioning.workspace_bytes;
}

std::size_t NetworkBase::constant_bytes() const { return runner_->constant_bytes(); }

double NetworkBase::flops() const {
  double total = 0;
  for (std::size_t partition = 0; partition < runner_->network().partitioning.partitions.size();
       ++partition) {
    const Executor* const executor = runner_->executor(partition);
    if (!executor) continue;
    if (const auto& geometry = executor->schedule().geometry) total += geometry->flops();
  }
  return total;
}

std::string NetworkBase::describe() const { return detail::describe(*runner_); }

void NetworkBase::set_workspace(const Workspace& workspace) { runner_->set_workspace(workspace); }

void NetworkBase::execute(NamedList<NamedInput> inputs, NamedList<NamedOutput> outputs) const {
  runner_->enqueue({inputs, outputs}, {});
}

std::vector<PassTime> NetworkBase::profile(NamedList<NamedInput> inputs,
                                           NamedList<NamedOutput> outputs) const {
  const Runner& timed = *runner_;
  std::vector<PassTime> times;
  timed.device().wait();
  Stopwatch watch;
  timed.enqueue({inputs, outputs}, [&](std::size_t partition, std::size_t launch) {
    timed.device().wait();
    times.push_back({timed.network().partitioning.partitions[partition].name,
                     launch_texts(timed, partition)[launch], watch.seconds()});
    watch = {};
  });
  return times;
}

}  // namespace voxfuse::detail
