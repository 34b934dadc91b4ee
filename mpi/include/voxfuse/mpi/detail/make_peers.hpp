#pragma once

#include <mpi.h>

#include <memory>
#include <string_view>

namespace voxfuse::detail {

class Peers;

/// Duplicates the communicator, so all its ranks call this. `space` names an execution space.
std::shared_ptr<Peers> make_peers(MPI_Comm communicator, const char* space);

/// Whether MPI is handed the memory of that execution space, or copies on the host.
/// Throws if VOXFUSE_MPI_BUFFERS has an unknown value.
bool mpi_takes_memory_of(std::string_view space);

}  // namespace voxfuse::detail
