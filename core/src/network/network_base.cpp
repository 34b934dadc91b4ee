#include <utility>
#include <voxfuse/detail/network_base.hpp>
#include <voxfuse/detail/stopwatch.hpp>
#include <voxfuse/error.hpp>

#include "common/text.hpp"
#include "network/network_state.hpp"

namespace voxfuse::detail {

NetworkBase::NetworkBase(std::shared_ptr<const Device> device, const Graph& graph,
                         const NetworkOptions& options) {
  const NetworkBase* const sibling = options.shares_weights_with;
  state_.emplace(std::move(device), graph, options, sibling ? &*sibling->state_ : nullptr);
}

const std::vector<Graph::Port>& NetworkBase::inputs() const { return state_->inputs(); }

const std::vector<Graph::Port>& NetworkBase::outputs() const { return state_->outputs(); }

const std::vector<Graph::Port>& NetworkBase::weights() const { return state_->weights(); }

std::size_t NetworkBase::workspace_bytes() const {
  return state_->conversion_bytes() + state_->runner().network().partitioning.workspace_bytes;
}

std::size_t NetworkBase::constant_bytes() const { return state_->runner().constant_bytes(); }

double NetworkBase::flops() const {
  double total = 0;
  for (std::size_t partition = 0;
       partition < state_->runner().network().partitioning.partitions.size(); ++partition) {
    const Executor* const executor = state_->runner().executor(partition);
    total += product_flops(state_->runner().network().partitioning.partitions[partition]);
    if (!executor) continue;
    if (const auto& geometry = executor->schedule().geometry) total += geometry->flops();
  }
  return total;
}

std::string NetworkBase::describe() const {
  const std::size_t buffers = state_->conversion_bytes();
  return detail::describe(state_->runner()) +
         (buffers > 0 ? text("buffers to convert the ports: ", size_text(buffers), '\n') : "");
}

void NetworkBase::set_workspace(const Workspace& workspace) { state_->set_workspace(workspace); }

void NetworkBase::set_weights(NamedList<NamedInput> weights) { state_->set_weights(weights); }

void NetworkBase::execute(NamedList<NamedInput> inputs, NamedList<NamedOutput> outputs) const {
  state_->enqueue({inputs, outputs}, {});
}

std::vector<PassTime> NetworkBase::profile(NamedList<NamedInput> inputs,
                                           NamedList<NamedOutput> outputs) const {
  const Runner& timed = state_->runner();
  std::vector<PassTime> times;
  timed.device().wait();
  Stopwatch watch;
  state_->enqueue({inputs, outputs}, [&](std::size_t partition, std::size_t launch) {
    timed.device().wait();
    times.push_back({timed.network().partitioning.partitions[partition].name,
                     launch_texts(timed, partition)[launch], watch.seconds()});
    watch = {};
  });
  return times;
}

}  // namespace voxfuse::detail
