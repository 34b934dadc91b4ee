// Runs a graph on a volume that is spread over the ranks of a communicator, with the exact result.
#pragma once

#include <mpi.h>

#include <voxfuse/detail/distributed_base.hpp>
#include <voxfuse/mpi/detail/make_peers.hpp>
#include <voxfuse/view.hpp>

namespace voxfuse::mpi {

/// This rank's block when the graph's volume is split evenly, with the least surface.
/// It does not communicate.
[[nodiscard]] Box even_block(MPI_Comm communicator, const Graph& graph);

/// All ranks make, execute and destroy it together. If one of them throws, all do.
/// Its members are in `detail::DistributedBase`.
template <class ExecutionSpace = Kokkos::DefaultExecutionSpace>
class Network : public detail::DistributedBase {
  static_assert(Kokkos::is_execution_space<ExecutionSpace>::value,
                "voxfuse: the first argument must be a Kokkos execution space instance.");

 public:
  /// The graph has the shapes of the whole volume. `block` is this rank's part of the (d, h, w) of
  /// its largest input, without ghost cells. It may be empty. The communicator is duplicated.
  Network(const ExecutionSpace& exec, MPI_Comm communicator, const Graph& graph, const Box& block,
          const NetworkOptions& options = {})
      : DistributedBase(detail::make_device(exec),
                        detail::make_peers(communicator, ExecutionSpace::name()), graph, block,
                        options) {}
};

}  // namespace voxfuse::mpi
