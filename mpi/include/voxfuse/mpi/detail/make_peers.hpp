#pragma once

#include <mpi.h>

#include <memory>

namespace voxfuse::detail {

class Peers;

/// Duplicates the communicator, so all its ranks call this. `space` names an execution space.
std::shared_ptr<Peers> make_peers(MPI_Comm communicator, const char* space);

}  // namespace voxfuse::detail
