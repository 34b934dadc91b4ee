// The standard has no way to ask whether MPI takes a GPU's memory, so each library is asked its
// own.
#include <voxfuse/mpi/detail/make_peers.hpp>

#include <mpi.h>

#include <cstdlib>
#include <voxfuse/error.hpp>

#ifdef OPEN_MPI
#include <mpi-ext.h>
#endif

namespace voxfuse::detail {
namespace {

bool library_takes([[maybe_unused]] std::string_view space) {
#if defined(MPIX_GPU_SUPPORT_CUDA) && defined(MPIX_GPU_SUPPORT_HIP) && defined(MPIX_GPU_SUPPORT_ZE)
  // MPICH and its descendants.
  const int kind = space == "Cuda"  ? MPIX_GPU_SUPPORT_CUDA
                   : space == "HIP" ? MPIX_GPU_SUPPORT_HIP
                                    : MPIX_GPU_SUPPORT_ZE;
  int takes = 0;
  if (MPIX_GPU_query_support(kind, &takes) == MPI_SUCCESS) return takes != 0;
#endif
#ifdef OMPI_HAVE_MPI_EXT_CUDA
  if (space == "Cuda") return MPIX_Query_cuda_support() != 0;
#endif
#ifdef OMPI_HAVE_MPI_EXT_ROCM
  if (space == "HIP") return MPIX_Query_rocm_support() != 0;
#endif
  return false;
}

}  // namespace

bool mpi_takes_memory_of(std::string_view space) {
  const char* const setting = std::getenv("VOXFUSE_MPI_BUFFERS");
  const std::string_view buffers = setting ? setting : "";
  if (buffers == "host" || buffers == "device") return buffers == "device";
  if (!buffers.empty()) {
    throw Error("VOXFUSE_MPI_BUFFERS",
                "is \"" + std::string(buffers) + "\"; it must be host or device");
  }
  const bool is_gpu = space == "Cuda" || space == "HIP" || space == "SYCL";
  return !is_gpu || library_takes(space);
}

}  // namespace voxfuse::detail
