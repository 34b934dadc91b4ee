#pragma once

#include <vector>
#include <voxfuse/detail/network_base.hpp>
#include <voxfuse/graph.hpp>
#include <voxfuse/view.hpp>

namespace voxfuse {

/// A graph, cut into fused passes, packed and allocated for one execution space instance.
/// Its members are in `detail::NetworkBase`.
template <class ExecutionSpace = Kokkos::DefaultExecutionSpace>
class Network : public detail::NetworkBase {
  static_assert(Kokkos::is_execution_space<ExecutionSpace>::value,
                "voxfuse: the first argument must be a Kokkos execution space instance.");

 public:
  Network(const ExecutionSpace& exec, const Graph& graph, const NetworkOptions& options = {})
      : NetworkBase(detail::make_device(exec), graph, options) {}
};

}  // namespace voxfuse
