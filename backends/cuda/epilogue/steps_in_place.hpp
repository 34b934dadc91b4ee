// Elementwise steps on the rows of values that a thread has from a matrix product. Unlike the
// interpreter's, they have no alternatives that would each need registers of their own.
#pragma once

#include "cuda/machine.hpp"
#include "cuda/ptx/instructions.hpp"
#include "kernel/functions.hpp"
#include "kernel/program.hpp"
#include "kernel/storage.hpp"

namespace voxfuse::detail::cuda {

/// The compiler then keeps the sum in its register.
__device__ __forceinline__ void set_in_place(float& sum, float value) {
  asm volatile("mov.f32 %0, %1;" : "+f"(sum) : "f"(value));
}

/// Like `update_each`, with `set_in_place`.
template <int Rows, int Count, class Body>
__device__ __forceinline__ void update_in_place(float (&sums)[Rows][Count], const Body& body) {
#pragma unroll
  for (int i = 0; i < Rows * Count; ++i) {
    float& sum = sums[i / Count][i % Count];
    set_in_place(sum, body(sum, i / Count));
  }
}

/// `affine_of(row)` reads its table.
template <int Rows, int Count, class AffineOf>
__device__ __forceinline__ void run_affine_in_place(const Instruction& instruction,
                                                    float (&sums)[Rows][Count],
                                                    const AffineOf& affine_of) {
  Affine<float> by[Rows];
#pragma unroll
  for (int row = 0; row < Rows; ++row) by[row] = affine_of(row);
  if (instruction.shifts)
    update_in_place(sums, [&](float x, int row) { return x + by[row].shift; });
  update_in_place(sums, [&](float x, int row) { return x * by[row].scale + by[row].offset; });
}

/// Does nothing unless the instruction is a clamp or a leaky relu.
template <int Rows, int Count>
__device__ __forceinline__ void run_limit_in_place(const Instruction& instruction,
                                                   float (&sums)[Rows][Count]) {
  const float first = instruction.first.as<float>();
  const float second = instruction.second.as<float>();
  if (instruction.op == Op::clamp) {
    update_in_place(sums, [&](float x, int) { return M::max(x, first); });
    if (second != HUGE_VALF) update_in_place(sums, [&](float x, int) { return M::min(x, second); });
  }
  const bool is_leaky = instruction.op == Op::leaky_relu;
  const bool is_gentle = first > 0 && first <= 1;
  if (is_leaky && is_gentle)
    update_in_place(sums, [&](float x, int) { return M::max(x, x * first); });
  if (is_leaky && !is_gentle) {
    update_in_place(sums, [&](float x, int) { return x > 0 ? x : x * first; });
  }
}

/// Does nothing unless the instruction is a function. `update_slowly(body)` must do as
/// `update_in_place`, but on a few values at a time, as functions take registers and much code.
template <class Update>
__device__ __forceinline__ void run_function_in_place(const Instruction& instruction,
                                                      const Update& update_slowly) {
  if (instruction.op != Op::function) return;
  Functions::with(instruction.function, [&](auto function) {
    update_slowly([](float x, int) { return decltype(function)::template of<M>(x); });
  });
}

/// The channels of a thread's two rows.
struct RowChannels {
  int sample;
  int first;
  int channels;  ///< that exist from the first on
  int spacing;

  [[nodiscard]] __device__ __forceinline__ Affine<float> affine_of(const Instruction& instruction,
                                                                   int row) const {
    return instruction.operand.at<const Affine<float>>(sample, 0)[first + row * spacing];
  }

  /// Arithmetic or a statistic in the form of an affine step. For a division, `scale` divides.
  [[nodiscard]] __device__ __forceinline__ Affine<float> terms_of(const Instruction& instruction,
                                                                  int row) const {
    const Op op = instruction.op;
    const TensorRef& operand = instruction.operand;
    const int channel = opaque(first) + row * spacing;
    if (row * spacing >= channels) return {0, 1, 0, 0};
    if (op == Op::standardise || op == Op::scaled_exp) {
      return *operand.at<const Affine<float>>(sample, channel);
    }
    float by = instruction.first.as<float>();
    if (operand.data) {
      with_storage<float>(operand.storage, [&](auto tag) {
        by = widen<M>(*operand.at<const Stored<decltype(tag)>>(sample, channel));
      });
    }
    if (op == Op::multiply || op == Op::divide) return {-0.0F, by, 0, 0};
    return {op == Op::add ? by : -by, 1, 0, 0};
  }
};

/// Any elementwise step whose operand, if it has one, is the same for all voxels.
template <int Count, class Update>
__device__ __forceinline__ void run_by_channel(const Instruction& instruction,
                                               const RowChannels& rows, float (&sums)[2][Count],
                                               const Update& update_slowly) {
  if (instruction.op == Op::affine)
    run_affine_in_place(instruction, sums,
                        [&](int row) { return rows.affine_of(instruction, row); });
  run_limit_in_place(instruction, sums);
  if (suits_registers(instruction.op)) return;
  run_function_in_place(instruction, update_slowly);
  if (instruction.op == Op::function) return;
  const Affine<float> by[2] = {rows.terms_of(instruction, 0), rows.terms_of(instruction, 1)};
  update_in_place(sums, [&](float x, int row) { return x + by[row].shift; });
  if (instruction.op == Op::scaled_exp)
    update_in_place(sums, [](float x, int) { return M::exp(x); });
  if (instruction.op == Op::divide) {
    update_slowly([&](float x, int row) { return x / (row == 0 ? by[0].scale : by[1].scale); });
  } else {
    update_in_place(sums, [&](float x, int row) { return x * by[row].scale; });
  }
}

}  // namespace voxfuse::detail::cuda
