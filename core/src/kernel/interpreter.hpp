// Runs elementwise instructions on values in registers, with one branch per instruction for all.
#pragma once

#include "kernel/functions.hpp"
#include "kernel/program.hpp"
#include "kernel/slice.hpp"
#include "kernel/storage.hpp"

namespace voxfuse::detail {

template <class T, int Rows, int Voxels, class Body>
KOKKOS_FORCEINLINE_FUNCTION void update_each(T (&values)[Rows][Voxels], const Body& body) {
  VOXFUSE_UNROLL
  for (int row = 0; row < Rows; ++row) {
    VOXFUSE_UNROLL
    for (int voxel = 0; voxel < Voxels; ++voxel) values[row][voxel] = body(values[row][voxel], row);
  }
}

/// An instruction that `suits_registers`. Row i is channel `first_channel + i * Spacing`.
template <class M, int Spacing, class T, int Rows, int Voxels>
KOKKOS_FORCEINLINE_FUNCTION void run_short(const Instruction& instruction, int sample,
                                           int first_channel, T (&values)[Rows][Voxels]) {
  if (instruction.op == Op::affine) {
    const auto* table = instruction.operand.at<const Affine<T>>(sample, 0) + first_channel;
    const auto run = [&](bool shifts) {
      VOXFUSE_UNROLL
      for (int row = 0; row < Rows; ++row) {
        const Affine<T> by = table[row * Spacing];
        VOXFUSE_UNROLL
        for (T& x : values[row]) x = (shifts ? x + by.shift : x) * by.scale + by.offset;
      }
    };
    // With few voxels in a row, the loads cost more than the additions.
    Voxels < 8 || instruction.shifts ? run(true) : run(false);
    return;
  }
  const T first = instruction.first.as<T>();
  if (instruction.op == Op::clamp) {
    const T second = instruction.second.as<T>();
    update_each(values, [&](T x, int) { return clamped<M>(x, first, second); });
  } else {
    update_each(values, [&](T x, int) { return x > 0 ? x : x * first; });
  }
}

template <class M, class List = Functions, class T, int Rows, int Voxels>
KOKKOS_FORCEINLINE_FUNCTION void run_function(const Instruction& instruction,
                                              T (&values)[Rows][Voxels]) {
  List::with(instruction.function, [&](auto function) {
    update_each(values, [&](T x, int) { return decltype(function)::template of<M>(x); });
  });
}

/// Runs the leading instructions on an engine's accumulators.
template <class M, int Spacing, class T, int Rows, int Voxels>
KOKKOS_FORCEINLINE_FUNCTION void run_in_registers(const Program& program, int sample,
                                                  int first_channel, T (&values)[Rows][Voxels]) {
  VOXFUSE_KEEP_LOOP
  for (int step = 0; step < program.register_steps; ++step) {
    run_short<M, Spacing>(program.instructions[step], sample, first_channel, values);
  }
}

/// Some channels of one voxel. They share the work of locating it and of each branch.
template <class T, int Rows = slice_row_unit(sizeof(T))>
struct Column {
  static constexpr int rows = Rows;
  using Values = T[rows][1];

  int sample;
  int first_channel;
  int channels;
  Index3 voxel;

  /// Calls `body(row, element)` for each channel that exists.
  template <class M, class Element, class Body>
  KOKKOS_FORCEINLINE_FUNCTION void visit(const TensorRef& tensor, const Body& body) const {
    visit_channels<M, rows>(tensor.at<Element>(sample, first_channel, voxel), tensor.c, channels,
                            body);
  }

  /// Rows past the last channel become zero.
  template <class M>
  KOKKOS_FORCEINLINE_FUNCTION void load(const TensorRef& tensor, Values& values) const {
    with_storage<T>(tensor.storage, [&](auto tag) {
      using Element = Stored<decltype(tag)>;
      using Wide = Packet<Element>;
      const auto* const first = tensor.at<const Element>(sample, first_channel, voxel);
      T loaded[rows];
      if (tensor.c == 0) {
        const T shared = widen<M>(*first);
        const int count = M::afresh(channels);
        VOXFUSE_UNROLL
        for (int row = 0; row < rows; ++row) loaded[row] = row < count ? shared : 0;
      } else if (tensor.c == 1 && channels >= rows && Wide::fits(first)) {
        VOXFUSE_UNROLL
        for (int row = 0; row < rows; row += Wide::count) {
          M::template load<Wide>(first + row).template unpack<M>(loaded + row);
        }
      } else {
        // Converted afterwards, so that no load waits for the one before it.
        Element stored[rows] = {};
        visit_channels<M, rows>(first, tensor.c, channels,
                                [&](int row, Element x) { stored[row] = x; });
        VOXFUSE_UNROLL
        for (int row = 0; row < rows; ++row) loaded[row] = widen<M>(stored[row]);
      }
      update_each(values, [&](T, int row) { return loaded[row]; });
    });
  }

  template <class M>
  KOKKOS_FORCEINLINE_FUNCTION void store(const TensorRef& tensor, const Values& values) const {
    with_storage<T>(tensor.storage, [&](auto tag) {
      using Element = Stored<decltype(tag)>;
      visit<M, Element>(tensor,
                        [&](int row, Element& x) { x = narrow<M, Element>(values[row][0]); });
    });
  }
};

template <class M, bool WithRare, class T, int Rows>
KOKKOS_FORCEINLINE_FUNCTION void run_arithmetic(const Instruction& instruction,
                                                const Column<T, Rows>& column, T (&values)[Rows][1],
                                                const T (&kept)[Rows][1]) {
  T by[Rows][1];
  const T number = instruction.first.as<T>();
  VOXFUSE_UNROLL
  for (int row = 0; row < Rows; ++row) {
    by[row][0] = instruction.reads_kept ? kept[row][0] : number;
  }
  if (instruction.operand.data) column.template load<M>(instruction.operand, by);
  if (instruction.op == Op::multiply) {
    update_each(values, [&](T x, int row) { return x * by[row][0]; });
  } else if (instruction.op == Op::gate) {
    update_each(values, [&](T x, int row) { return gated(x, by[row][0], number); });
  } else if (instruction.op == Op::divide) {
    update_each(values, [&](T x, int row) { return x / by[row][0]; });
  } else if (WithRare && instruction.op == Op::prelu) {
    update_each(values, [&](T x, int row) { return x > 0 ? x : x * by[row][0]; });
  } else {
    const T sign = instruction.op == Op::add ? 1 : -1;
    update_each(values, [&](T x, int row) { return x + sign * by[row][0]; });
  }
}

/// Runs the instructions from `first` to before `end`, of which none is a line.
template <class M, bool WithRare = false, class T, int Rows>
KOKKOS_FORCEINLINE_FUNCTION void run_on_column(const Instruction* first, const Instruction* end,
                                               const Column<T, Rows>& column,
                                               T (&values)[Rows][1]) {
  T kept[Rows][1] = {};
  VOXFUSE_KEEP_LOOP
  for (; first != end; ++first) {
    const Instruction& instruction = *first;
    if (suits_registers(instruction.op)) {
      run_short<M, 1>(instruction, column.sample, column.first_channel, values);
    } else if (instruction.op == Op::function) {
      run_function<M>(instruction, values);
    } else if (WithRare && instruction.op == Op::rare_function) {
      if constexpr (WithRare) run_function<M, RareFunctions>(instruction, values);
    } else if (instruction.op == Op::keep) {
      update_each(kept, [&](T, int row) { return values[row][0]; });
    } else if (instruction.op == Op::standardise || instruction.op == Op::scaled_exp) {
      const bool with_exp = instruction.op == Op::scaled_exp;
      column.template visit<M, const Affine<T>>(instruction.operand, [&](int row, Affine<T> by) {
        const T shifted = values[row][0] + by.shift;
        values[row][0] = (with_exp ? M::exp(shifted) : shifted) * by.scale;
      });
    } else {
      run_arithmetic<M, WithRare>(instruction, column, values, kept);
    }
  }
}

}  // namespace voxfuse::detail
