// Turns the wgmma engine's sums into values, and runs a program's leading steps on them.
#pragma once

#include "cuda/epilogue/steps_in_place.hpp"
#include "cuda/ptx/wgmma.hpp"
#include "cuda/wgmma/arguments.hpp"

namespace voxfuse::detail::cuda {

/// What turns a thread's two rows into values, with the program's leading affine step.
struct RowTerms {
  float scales[2];
  Affine<float> leading[2];
};

/// One for each warp.
__device__ __forceinline__ const WarpRows* rows_of(const WgmmaArguments& arguments,
                                                   const TeamWork& work, int block) {
  return work.at<const WarpRows>(arguments.tiling.warps_start) + block * team_warps;
}

/// Of the thread's first row.
__device__ __forceinline__ int channel_of(const WgmmaArguments& arguments, const TeamWork& work,
                                          int block) {
  return work.place().group * arguments.tiling.out_channels +
         rows_of(arguments, work, block)[work.warp()].first_channel +
         channel_of_quad(work.lane() / 4);
}

/// The channels from there to its second.
__device__ __forceinline__ int row_spacing(const WgmmaArguments& arguments) {
  return arguments.tiling.rows.pair == 1 ? 8 : 0;
}

/// What undoes the scales of the weights in the thread's two rows.
__device__ __forceinline__ float2 row_scales(const WgmmaArguments& arguments, const TeamWork& work,
                                             int block) {
  const float* const first = arguments.tables.inverse_scales + channel_of(arguments, work, block);
  return {first[0], first[row_spacing(arguments)]};
}

__device__ __forceinline__ const Affine<float>* affine_of(const WgmmaArguments& arguments,
                                                          const Instruction& instruction,
                                                          const TeamWork& work, int block) {
  return instruction.operand.at<const Affine<float>>(work.place().sample, 0) +
         channel_of(arguments, work, block);
}

__device__ __forceinline__ bool starts_affine(const Program& program) {
  return program.register_steps > 0 && program.instructions[0].op == Op::affine;
}

__device__ __forceinline__ RowTerms row_terms(const WgmmaArguments& arguments, const TeamWork& work,
                                              int block) {
  const float2 scales = row_scales(arguments, work, block);
  RowTerms terms{{scales.x, scales.y}, {{-0.0F, 1, 0, 0}, {-0.0F, 1, 0, 0}}};
  if (starts_affine(arguments.program)) {
    const Affine<float>* const table =
        affine_of(arguments, arguments.program.instructions[0], work, block);
    terms.leading[0] = table[0];
    terms.leading[1] = table[row_spacing(arguments)];
  }
  return terms;
}

/// Calls `body` with the index of each of a row's sums in the run. The branches also keep the
/// compiler from starting on more of them than it has registers for.
template <int Columns, class Body>
__device__ __forceinline__ void for_each_sum(const WgmmaTiling& tiling, const Body& body) {
#pragma unroll
  for (int i = 0; i < Columns / 4; ++i) {
    if (i > 0 && i % 4 == 0 && 4 * i >= tiling.strips.run_columns) break;
    body(i);
  }
}

template <bool WithFunctions, int Count>
__device__ __forceinline__ void run_on_sums(float (&sums)[2][Count],
                                            const WgmmaArguments& arguments, const TeamWork& work,
                                            int block, const RowTerms& terms) {
  const Program& program = arguments.program;
  const auto& by = terms.leading;
  update_in_place(sums, [&](float x, int half) { return x * terms.scales[half] + by[half].shift; });
  if (__any_sync(~0U,
                 by[0].scale != 1 || by[1].scale != 1 || by[0].offset != 0 || by[1].offset != 0)) {
    update_in_place(sums, [&](float x, int half) { return x * by[half].scale + by[half].offset; });
  }
#pragma unroll 1
  for (int step = starts_affine(program) ? 1 : 0; step < program.register_steps; ++step) {
    const Instruction& instruction = program.instructions[step];
    run_short_in_place(instruction, sums, [&](int half) {
      return affine_of(arguments, instruction, work, block)[half * row_spacing(arguments)];
    });
    if constexpr (WithFunctions) {
      run_function_in_place(instruction, [&](const auto& body) {
        for_each_sum<4 * Count>(arguments.tiling, [&](int i) {
          for (int half = 0; half < 2; ++half)
            set_in_place(sums[half][i], body(sums[half][i], half));
        });
      });
    }
  }
}

}  // namespace voxfuse::detail::cuda
