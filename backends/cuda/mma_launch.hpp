// The mma engine's kernels are compiled in two files, side by side.
#pragma once

#include <string>
#include <type_traits>

#include "cuda/mma_warp.hpp"

namespace voxfuse::detail::cuda {

/// Calls `body(warp cells, entry width)` with both as constants.
template <class Body>
void with_warp_shape(const MmaTiling& tiling, const Body& body) {
  using std::integral_constant;
  if (tiling.warp_cells == 32) {
    body(integral_constant<int, 32>{}, integral_constant<int, 4>{});
  } else if (tiling.entry_width == 2) {
    body(integral_constant<int, 64>{}, integral_constant<int, 2>{});
  } else if (tiling.entry_width == 3) {
    body(integral_constant<int, 64>{}, integral_constant<int, 3>{});
  } else {
    body(integral_constant<int, 64>{}, integral_constant<int, 4>{});
  }
}

bool suits_direct_kernel(const MmaTiling& tiling, const Program& program);
void launch_direct(const std::string& label, const Kokkos::Cuda& exec,
                   const MmaArguments& arguments);

}  // namespace voxfuse::detail::cuda
