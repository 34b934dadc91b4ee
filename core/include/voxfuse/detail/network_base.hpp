// The part of a network that does not depend on the execution space, compiled into the library.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>
#include <voxfuse/detail/owned.hpp>
#include <voxfuse/detail/plan_base.hpp>
#include <voxfuse/graph.hpp>

namespace voxfuse::detail {

class NetworkState;

class NetworkBase {
 public:
  /// Enqueues the passes on the network's instance. Neither allocates nor fences.
  /// Every input and output is given once, in any order. No output may overlap another tensor.
  void execute(NamedList<NamedInput> inputs, NamedList<NamedOutput> outputs) const;
  /// Executes once, and waits after each pass to time it.
  [[nodiscard]] std::vector<PassTime> profile(NamedList<NamedInput> inputs,
                                              NamedList<NamedOutput> outputs) const;
  /// Lends the workspace for the calls that follow. It does not wait, so the one before must last
  /// until the work enqueued so far is done.
  void set_workspace(const Workspace& workspace);
  /// Replaces some of the named weights, from the host or the device. Waits for the instance.
  void set_weights(NamedList<NamedInput> weights);

  /// Those of the graph.
  [[nodiscard]] const std::vector<Graph::Port>& inputs() const;
  [[nodiscard]] const std::vector<Graph::Port>& outputs() const;
  [[nodiscard]] const std::vector<Graph::Port>& weights() const;
  /// Memory for inner tensors and for what passes hand to each other.
  [[nodiscard]] std::size_t workspace_bytes() const;
  /// The network's copy of the weights, and its tables. With the workspace, all that it allocates.
  [[nodiscard]] std::size_t constant_bytes() const;
  /// Twice the multiplications of the direct convolutions.
  [[nodiscard]] double flops() const;
  /// The fused passes, their engines and the memory needed. For people, not parsers.
  [[nodiscard]] std::string describe() const;

 protected:
  NetworkBase(std::shared_ptr<const Device> device, const Graph& graph,
              const NetworkOptions& options);

 private:
  Owned<NetworkState> state_{"network"};
};

}  // namespace voxfuse::detail
