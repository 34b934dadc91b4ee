#pragma once

#include <string_view>

namespace voxfuse::detail {

/// Whether MPI is handed the memory of that execution space, or copies on the host.
/// Throws if VOXFUSE_MPI_BUFFERS has an unknown value.
bool mpi_takes_memory_of(std::string_view space);

}  // namespace voxfuse::detail
