// Runs a program's instructions, with one branch per instruction for many values.
#pragma once

#include "kernel/functions.hpp"
#include "kernel/program.hpp"
#include "kernel/slice.hpp"

namespace voxfuse::detail {

/// Whether an instruction is short enough to be unrolled over an engine's accumulators.
constexpr bool suits_registers(Op op, bool varies_by_voxel) {
  return op != Op::divide && op != Op::function && !varies_by_voxel;
}

template <class T, int Channels, int Voxels, class Body>
KOKKOS_FORCEINLINE_FUNCTION void update_each(T (&values)[Channels][Voxels], const Body& body) {
  VOXFUSE_UNROLL
  for (int row = 0; row < Channels; ++row) {
    VOXFUSE_UNROLL
    for (int voxel = 0; voxel < Voxels; ++voxel) values[row][voxel] = body(values[row][voxel], row);
  }
}

/// Runs the leading instructions on one thread's values. Row i belongs to `channels[i]`, which
/// must exist even if the row is padding.
template <class T, int Channels, int Voxels>
KOKKOS_FORCEINLINE_FUNCTION void run_in_registers(const Program& program, int sample,
                                                  const int (&channels)[Channels],
                                                  T (&values)[Channels][Voxels]) {
  VOXFUSE_KEEP_LOOP
  for (int step = 0; step < program.register_steps; ++step) {
    const Instruction& instruction = program.instructions[step];
    const T first = instruction.first.as<T>();
    if (instruction.op == Op::clamp) {
      const T second = instruction.second.as<T>();
      update_each(values, [&](T x, int) { return clamped(x, first, second); });
    } else if (instruction.op == Op::leaky_relu) {
      update_each(values, [&](T x, int) { return leaky(x, first); });
    } else {
      T by[Channels];
      VOXFUSE_UNROLL
      for (int row = 0; row < Channels; ++row) {
        by[row] = instruction.operand.data ? *instruction.operand.at<const T>(sample, channels[row])
                                           : first;
      }
      if (instruction.op == Op::multiply) {
        update_each(values, [&](T x, int row) { return x * by[row]; });
      } else {
        const T sign = instruction.op == Op::add ? 1 : -1;
        update_each(values, [&](T x, int row) { return x + sign * by[row]; });
      }
    }
  }
}

/// Some channels of one voxel, in scratch.
template <class T>
struct Column {
  T* values;
  int pitch;
  int sample;
  int first_channel;
  int channels;
  Index3 voxel;

  template <class Body>
  KOKKOS_FORCEINLINE_FUNCTION void update(const Body& body) const {
    for (int row = 0; row < channels; ++row) values[row * pitch] = body(values[row * pitch], row);
  }
};

template <class T>
KOKKOS_FORCEINLINE_FUNCTION void run_in_scratch(const Instruction& instruction,
                                                const Column<T>& column) {
  const T first = instruction.first.as<T>();
  const T second = instruction.second.as<T>();
  const TensorRef& tensor = instruction.operand;
  const T* operand =
      tensor.data ? tensor.at<const T>(column.sample, column.first_channel, column.voxel) : nullptr;
  const auto by = [&](int row) { return operand ? operand[row * tensor.c] : first; };
  switch (instruction.op) {
    case Op::add:
      return column.update([&](T x, int row) { return x + by(row); });
    case Op::subtract:
      return column.update([&](T x, int row) { return x - by(row); });
    case Op::multiply:
      return column.update([&](T x, int row) { return x * by(row); });
    case Op::divide:
      return column.update([&](T x, int row) { return x / by(row); });
    case Op::clamp:
      return column.update([&](T x, int) { return clamped(x, first, second); });
    case Op::leaky_relu:
      return column.update([&](T x, int) { return leaky(x, first); });
    case Op::function:
      return Functions::with(instruction.function, [&](auto function) {
        column.update([&](T x, int) { return function.of(x); });
      });
  }
}

}  // namespace voxfuse::detail
