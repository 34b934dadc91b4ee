// Stands in for support/with_kokkos.cpp, which the linker then leaves in its archive.
#include <mpi.h>

#include <Kokkos_Core.hpp>

#include "support/with_kokkos.hpp"

namespace voxfuse::test {

int with_kokkos(int argc, char** argv, const std::function<int(int, char**)>& body) {
  int provided = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
  int status = 0;
  {
    const Kokkos::ScopeGuard kokkos(argc, argv);
    status = body(argc, argv);
  }
  MPI_Finalize();
  return status;
}

}  // namespace voxfuse::test
