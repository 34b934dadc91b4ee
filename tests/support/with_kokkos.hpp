#pragma once

#include <functional>

namespace voxfuse::test {

/// Runs `body` between Kokkos::initialize and finalize. It gets the arguments that Kokkos left.
int with_kokkos(int argc, char** argv, const std::function<int(int, char**)>& body);

}  // namespace voxfuse::test
