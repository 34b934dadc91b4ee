#include "support/with_kokkos.hpp"

#include <Kokkos_Core.hpp>

namespace voxfuse::test {

int with_kokkos(int argc, char** argv, const std::function<int(int, char**)>& body) {
  const Kokkos::ScopeGuard kokkos(argc, argv);
  return body(argc, argv);
}

}  // namespace voxfuse::test
