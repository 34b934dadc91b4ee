// Streams a volume that need not fit in the memory of all ranks together.
#pragma once

#include <mpi.h>

#include <voxfuse/detail/streamed_base.hpp>
#include <voxfuse/mpi/detail/make_peers.hpp>
#include <voxfuse/view.hpp>

namespace voxfuse::mpi {

/// As `voxfuse::StreamedNetwork`, but each rank takes an even part of the volume, within a budget
/// of its own. All ranks make, execute and destroy it together. If one of them throws, all do.
template <class ExecutionSpace = Kokkos::DefaultExecutionSpace>
class StreamedNetwork : public detail::StreamedBase {
  static_assert(Kokkos::is_execution_space<ExecutionSpace>::value,
                "voxfuse: the first argument must be a Kokkos execution space instance.");

 public:
  /// The communicator is duplicated. Only the thread of `execute` calls MPI.
  StreamedNetwork(const ExecutionSpace& exec, MPI_Comm communicator, const Graph& graph,
                  const StreamOptions& options = {})
      : StreamedBase(detail::make_device(exec), graph, options,
                     detail::make_peers(communicator, ExecutionSpace::name())) {}
};

}  // namespace voxfuse::mpi
