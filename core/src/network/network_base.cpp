#include <chrono>
#include <utility>
#include <voxfuse/detail/network_base.hpp>
#include <voxfuse/error.hpp>

#include "network/runner.hpp"

namespace voxfuse::detail {

NetworkBase::NetworkBase(std::shared_ptr<const Device> device, const Graph& graph,
                         const NetworkOptions& options) {
  NetworkSchedule network = schedule_network(device, graph, options);
  runner_ = std::make_unique<Runner>(std::move(device), std::move(network), options);
}

NetworkBase::NetworkBase(NetworkBase&& other) noexcept = default;
NetworkBase& NetworkBase::operator=(NetworkBase&& other) noexcept = default;
NetworkBase::~NetworkBase() = default;

const Runner& NetworkBase::runner() const {
  if (!runner_) throw Error("network", "was moved from");
  return *runner_;
}

const std::vector<Graph::Port>& NetworkBase::inputs() const { return runner().network().inputs; }

const std::vector<Graph::Port>& NetworkBase::outputs() const { return runner().network().outputs; }

std::size_t NetworkBase::workspace_bytes() const {
  return runner().network().partitioning.workspace_bytes;
}

std::size_t NetworkBase::constant_bytes() const { return runner().constant_bytes(); }

double NetworkBase::flops() const {
  double total = 0;
  for (std::size_t partition = 0; partition < runner().network().partitioning.partitions.size();
       ++partition) {
    const Executor* const executor = runner().executor(partition);
    if (!executor) continue;
    if (const auto& geometry = executor->schedule().geometry) total += geometry->flops();
  }
  return total;
}

std::string NetworkBase::describe() const { return detail::describe(runner()); }

void NetworkBase::enqueue(std::span<const NamedInput> inputs,
                          std::span<const NamedOutput> outputs) const {
  runner().enqueue({inputs, outputs}, {});
}

std::vector<PassTime> NetworkBase::time_passes(std::span<const NamedInput> inputs,
                                               std::span<const NamedOutput> outputs) const {
  using Clock = std::chrono::steady_clock;
  const Runner& timed = runner();
  std::vector<PassTime> times;
  timed.device().wait();
  Clock::time_point start = Clock::now();
  timed.enqueue({inputs, outputs}, [&](std::size_t partition, std::size_t launch) {
    timed.device().wait();
    const std::chrono::duration<double> taken = Clock::now() - start;
    times.push_back({timed.network().partitioning.partitions[partition].name,
                     launch_texts(timed, partition)[launch], taken.count()});
    start = Clock::now();
  });
  return times;
}

}  // namespace voxfuse::detail
