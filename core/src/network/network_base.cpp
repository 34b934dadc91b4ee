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

std::size_t NetworkBase::workspace_bytes() const { return runner().network().cut.workspace_bytes; }

std::size_t NetworkBase::constant_bytes() const { return runner().constant_bytes(); }

double NetworkBase::flops() const {
  double total = 0;
  for (std::size_t stage = 0; stage < runner().network().cut.stages.size(); ++stage) {
    const Executor* const executor = runner().executor(stage);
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
  timed.enqueue({inputs, outputs}, [&](std::size_t stage, std::size_t launch) {
    timed.device().wait();
    const std::chrono::duration<double> taken = Clock::now() - start;
    times.push_back({timed.network().cut.stages[stage].name, launch_texts(timed, stage)[launch],
                     taken.count()});
    start = Clock::now();
  });
  return times;
}

}  // namespace voxfuse::detail
