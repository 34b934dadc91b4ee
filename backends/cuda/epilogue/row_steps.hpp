// Turns a thread's two rows of sums into values, and runs a whole program on them. No step may have
// an operand that varies by voxel.
#pragma once

#include "cuda/epilogue/steps_in_place.hpp"

namespace voxfuse::detail::cuda {

/// Keeps a leading affine step, such as the bias, in registers.
class RowSteps {
 public:
  __device__ __forceinline__ RowSteps(const Program& program, const RowChannels& rows)
      : program_(program), rows_(rows) {
    bool scales = false;
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      leading_[row] = starts_affine() ? rows.affine_of(program.instructions[0], row)
                                      : Affine<float>{-0.0F, 1, 0, 0};
      scales = scales || leading_[row].scale != 1 || leading_[row].offset != 0;
    }
    scales_ = __any_sync(~0U, scales);
  }

  /// `factors` undo the scales of the operands. `has_four(i)` tells whether a row's i-th four
  /// count.
  template <int Count, class HasFour>
  __device__ __forceinline__ void run(float (&values)[2][Count], const float (&factors)[2],
                                      const HasFour& has_four) const {
    const auto& by = leading_;
    update_in_place(values, [&](float x, int row) { return x * factors[row] + by[row].shift; });
    if (scales_)
      update_in_place(values, [&](float x, int row) { return x * by[row].scale + by[row].offset; });
    const auto update_by_fours = [&](const auto& body) {
#pragma unroll
      for (int four = 0; four < Count / 4; ++four) {
        if (!has_four(four)) continue;
#pragma unroll
        for (int i = 8 * four; i < 8 * four + 8; ++i)
          set_in_place(values[i % 2][i / 2], body(values[i % 2][i / 2], i % 2));
      }
    };
#pragma unroll 1
    for (int step = starts_affine() ? 1 : 0; step < program_.steps; ++step) {
      run_by_channel(program_.instructions[step], rows_, values, update_by_fours);
    }
  }

 private:
  [[nodiscard]] __device__ __forceinline__ bool starts_affine() const {
    return program_.steps > 0 && program_.instructions[0].op == Op::affine;
  }

  const Program& program_;
  RowChannels rows_;
  Affine<float> leading_[2];
  bool scales_;  ///< and does not only shift
};

}  // namespace voxfuse::detail::cuda
