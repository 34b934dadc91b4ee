// The running softmax of attention.
#pragma once

#include "host/vector/machine.hpp"

namespace voxfuse::detail::host::VOXFUSE_ISA {

inline void weigh_scores(const ScoreBlock& block) {
  constexpr float masked = -__builtin_inff();
  for (int lane = 0; lane < block.vectors * lanes; lane += lanes) {
    float* const scores = block.scores + lane;
    const Vec before = load(block.largest + lane);
    Vec largest = before;
    for (int key = 0; key < block.keys; ++key) {
      const Vec score = load(scores + key * block.pitch) * block.scale;
      store(scores + key * block.pitch, score);
      largest = if_less(largest, score, score, largest);
    }
    const Vec pivot = if_less(masked, largest, largest, 0);
    Vec total = 0;
    for (int key = 0; key < block.keys; ++key) {
      const Vec weight = VectorMachine::exp(load(scores + key * block.pitch) - pivot);
      store(scores + key * block.pitch, weight);
      total += weight;
    }
    const Vec shrinking = VectorMachine::exp(before - pivot);
    store(block.largest + lane, largest);
    store(block.totals + lane, load(block.totals + lane) * shrinking + total);
    float* const sums = block.sums + lane;
    for (int column = 0; column < block.columns; ++column)
      store(sums + column * block.pitch, load(sums + column * block.pitch) * shrinking);
  }
}

}  // namespace voxfuse::detail::host::VOXFUSE_ISA
