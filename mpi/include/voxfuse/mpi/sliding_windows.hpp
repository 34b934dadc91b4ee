// Sliding windows whose volume is shared out among ranks.
#pragma once

#include <mpi.h>

#include <voxfuse/detail/sliding_base.hpp>
#include <voxfuse/mpi/detail/make_peers.hpp>
#include <voxfuse/view.hpp>

namespace voxfuse::mpi {

/// As `voxfuse::SlidingWindows`, with readers and writers only. Each rank writes some regions, and
/// runs all windows that reach them. All make every call together. If one throws, all do.
template <class ExecutionSpace = Kokkos::DefaultExecutionSpace>
class SlidingWindows : public detail::SlidingBase {
  static_assert(Kokkos::is_execution_space<ExecutionSpace>::value,
                "voxfuse: the first argument must be a Kokkos execution space instance.");

 public:
  /// The communicator is duplicated.
  SlidingWindows(const ExecutionSpace& exec, MPI_Comm communicator,
                 const std::vector<Graph>& models, const WindowOptions& options = {})
      : SlidingBase(detail::make_device(exec), models, options,
                    detail::make_peers(communicator, ExecutionSpace::name())) {}
};

}  // namespace voxfuse::mpi
