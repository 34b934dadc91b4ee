// The ways in which a row of the kernel meets a strip of voxels along w. Each has an unrolled
// product of its own, since the strip's inputs slide through registers.
#pragma once

#include <array>

#include "kernel/indexing.hpp"

namespace voxfuse::detail::tiled {

/// One thread sums this many channels of this many neighbours along w.
inline constexpr int strip_channels = 8;
inline constexpr int strip_voxels = 8;

struct Pattern {
  int taps = 1;
  int stride = 1;
  int dilation = 1;
  int spread = 1;  ///< the stride of a transposed convolution
  int parity = 0;  ///< of the first tap of the first voxel, if the input is spread

  /// Which of the strip's inputs a tap reads for a voxel; negative between spread inputs.
  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION constexpr int input(int voxel, int tap) const {
    const int position = voxel * stride + tap * dilation + parity;
    return position % spread == 0 ? position / spread : -1;
  }

  /// The inputs of one strip.
  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION constexpr int window() const {
    return ((strip_voxels - 1) * stride + (taps - 1) * dilation + parity) / spread + 1;
  }

  /// From one strip's inputs to the next one's, in whole quads.
  [[nodiscard]] constexpr int advance() const { return strip_voxels * stride / spread; }

  bool operator==(const Pattern&) const = default;
};

inline constexpr std::array patterns{Pattern{.taps = 1},
                                     Pattern{.taps = 3},
                                     Pattern{.taps = 5},
                                     Pattern{.taps = 7},
                                     Pattern{.taps = 2},
                                     Pattern{.taps = 4},
                                     Pattern{.taps = 3, .dilation = 2},
                                     Pattern{.taps = 1, .stride = 2},
                                     Pattern{.taps = 2, .stride = 2},
                                     Pattern{.taps = 3, .stride = 2},
                                     Pattern{.taps = 4, .stride = 2},

                                     Pattern{.taps = 2, .spread = 2},
                                     Pattern{.taps = 2, .spread = 2, .parity = 1},
                                     Pattern{.taps = 3, .spread = 2},
                                     Pattern{.taps = 3, .spread = 2, .parity = 1},
                                     Pattern{.taps = 4, .spread = 2},
                                     Pattern{.taps = 4, .spread = 2, .parity = 1},
                                     Pattern{.taps = 5, .spread = 2},
                                     Pattern{.taps = 5, .spread = 2, .parity = 1}};

template <int Index>
inline constexpr Pattern pattern_at = patterns[Index];

inline constexpr int pattern_count = static_cast<int>(patterns.size());

/// The patterns of one kernel. Wide windows would cost the others registers.
template <int First, int End>
struct Family {
  static constexpr int first = First;
  static constexpr int end = End;
};

using Filtered = Family<0, 4>;
using Plain = Family<0, 7>;
using Strided = Family<Plain::end, 11>;
using Spread = Family<Strided::end, pattern_count>;

}  // namespace voxfuse::detail::tiled
