// The mma engine's kernels are compiled in two files, side by side.
#pragma once

#include <string>

#include "cuda/mma/warp.hpp"

namespace voxfuse::detail::cuda {

template <int Cells, Entry Format>
struct WarpShape {
  static constexpr int cells = Cells;
  static constexpr Entry format = Format;
};

/// Calls `body` with the tiling's `WarpShape`.
template <class Body>
void with_warp_shape(const MmaTiling& tiling, const Body& body) {
  const bool is_small = tiling.warp_cells == 32;
  switch (tiling.format) {
    case Entry::two:
      return body(WarpShape<64, Entry::two>{});
    case Entry::three:
      return body(WarpShape<64, Entry::three>{});
    case Entry::four:
      return is_small ? body(WarpShape<32, Entry::four>{}) : body(WarpShape<64, Entry::four>{});
    case Entry::rounded:
      return is_small ? body(WarpShape<32, Entry::rounded>{})
                      : body(WarpShape<64, Entry::rounded>{});
  }
}

bool suits_direct_kernel(const MmaTiling& tiling, const Program& program);
void launch_direct(const std::string& label, const Kokkos::Cuda& exec,
                   const MmaArguments& arguments);

}  // namespace voxfuse::detail::cuda
