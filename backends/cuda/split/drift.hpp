// Tensor cores truncate each product to 2^-25 of the largest term or of the sum so far, and then
// the sum to 2^-23. After one bright voxel, weights of one sign therefore lose in one direction at
// every step. The signs of the weights tell how long a chain of instructions may be.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace voxfuse::detail::cuda {

/// A chain of so many steps never drifts, whatever its weights.
inline constexpr int safe_chain_steps = 9;

/// Whether the mean loss in some row, from its worst step on, leaves too little of the local bound
/// for chance and for the split. `hi` is the first step's hi halves, as the fragments of `threads`
/// threads, and the next step's are `stride` fragments on.
template <class Fragment>
bool drifts(const Fragment* hi, int threads, std::ptrdiff_t stride, int steps) {
  // In units of 2^-26, which is the mean loss of a product. The bound is 268.
  constexpr int step_loss = 3;
  constexpr int most_loss = 180;
  static_assert(safe_chain_steps * (16 + step_loss) <= most_loss);
  if (steps <= safe_chain_steps) return false;
  for (int row = 0; row < threads / 2; ++row) {
    int losses[2] = {};  // of a positive and of a negative sum
    for (int step = 0; step < steps; ++step) {
      const Fragment* const quad = hi + step * stride + row / 2 * std::ptrdiff_t{4};
      int counts[2] = {};
      for (unsigned slot = 0; slot < 16; ++slot) {
        const std::uint32_t half =
            quad[slot / 4].pairs[row % 2 + (slot & 2U)] >> (slot % 2 * 16) & 0xffffU;
        counts[half >> 15U] += (half & 0x7fffU) != 0 ? 1 : 0;
      }
      if (counts[0] + counts[1] == 0) continue;
      for (const int sign : {0, 1}) {
        losses[sign] = std::max(losses[sign] + step_loss + counts[sign] - counts[1 - sign], 0);
        if (losses[sign] > most_loss) return true;
      }
    }
  }
  return false;
}

}  // namespace voxfuse::detail::cuda
