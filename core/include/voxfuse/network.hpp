#pragma once

#include <initializer_list>
#include <span>
#include <vector>
#include <voxfuse/detail/network_base.hpp>
#include <voxfuse/graph.hpp>
#include <voxfuse/view.hpp>

namespace voxfuse {

/// A graph, cut into fused passes, packed and allocated for one execution space instance.
/// The members that report on it are in `detail::NetworkBase`.
template <class ExecutionSpace = Kokkos::DefaultExecutionSpace>
class Network : public detail::NetworkBase {
  static_assert(Kokkos::is_execution_space<ExecutionSpace>::value,
                "voxfuse: the first argument must be a Kokkos execution space instance.");

 public:
  Network(const ExecutionSpace& exec, const Graph& graph, const NetworkOptions& options = {})
      : NetworkBase(detail::make_device(exec), graph, options) {}

  /// Enqueues the passes on the network's instance. Neither allocates nor fences.
  /// Every input and output is given once, in any order. No output may overlap another tensor.
  void execute(std::span<const NamedInput> inputs, std::span<const NamedOutput> outputs) const {
    enqueue(inputs, outputs);
  }

  /// `execute({{"image", x}}, {{"labels", y}})`
  void execute(std::initializer_list<NamedInput> inputs,
               std::initializer_list<NamedOutput> outputs) const {
    enqueue({inputs.begin(), inputs.size()}, {outputs.begin(), outputs.size()});
  }

  /// Executes once, and waits after each pass to time it.
  [[nodiscard]] std::vector<PassTime> profile(std::span<const NamedInput> inputs,
                                              std::span<const NamedOutput> outputs) const {
    return time_passes(inputs, outputs);
  }

  [[nodiscard]] std::vector<PassTime> profile(std::initializer_list<NamedInput> inputs,
                                              std::initializer_list<NamedOutput> outputs) const {
    return time_passes({inputs.begin(), inputs.size()}, {outputs.begin(), outputs.size()});
  }
};

}  // namespace voxfuse
