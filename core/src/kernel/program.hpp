// What a pass does with each slice, as plain data that travels in the kernel's arguments.
#pragma once

#include <cstddef>
#include <cstdint>

#include "graph/reduction.hpp"
#include "kernel/indexing.hpp"
#include "tensor/number.hpp"

namespace voxfuse::detail {

/// (x + shift) * scale + offset. The shift comes first so that a large mean cancels exactly.
template <class T>
struct alignas(16) Affine {
  T shift;
  T scale;
  T offset;
  T slope;  ///< of the leaky relu that follows in a `Prologue`; no instruction reads it
};

/// Kernels read a table of `Affine` for whole blocks of channels, so this many follow the last.
inline constexpr int affine_padding = 64;

/// In four groups: short enough for an engine's accumulators, other elementwise, elementwise but
/// left out of most kernels, along a line.
enum class Op {
  affine,  ///< the operand is a table of `Affine` with one row of channels for each sample
  clamp,
  leaky_relu,

  add,
  subtract,
  multiply,
  gate,  ///< see `gated`; the slope is `first`, and in an engine the operand varies by voxel
  divide,
  function,
  standardise,  ///< (x + shift) * scale, from a tensor of `Affine` with any strides
  scaled_exp,   ///< exp(x + shift) * scale, likewise
  keep,         ///< remembers the value for later instructions, until the next line

  prelu,  ///< a leaky relu whose slope is the operand
  rare_function,

  line_softmax,
  line_centre,
  line_normalise,
};

KOKKOS_FORCEINLINE_FUNCTION constexpr bool suits_registers(Op op) { return op <= Op::leaky_relu; }
KOKKOS_FORCEINLINE_FUNCTION constexpr bool is_rare(Op op) {
  return op == Op::prelu || op == Op::rare_function;
}
KOKKOS_FORCEINLINE_FUNCTION constexpr bool is_line(Op op) { return op >= Op::line_softmax; }

/// The gradient of a leaky relu whose result is `by`. A slope of 0 stops NaN and infinity too.
template <class T>
KOKKOS_FORCEINLINE_FUNCTION T gated(T x, T by, T slope) {
  const T scaled = slope == 0 ? 0 : x * slope;
  return by <= 0 ? scaled : x;
}

struct Instruction {
  Op op = Op::add;
  int function = 0;         ///< position in `Functions` or `RareFunctions`
  bool shifts = true;       ///< an affine step has shifts that are not zero
  bool reads_kept = false;  ///< the operand is what `Op::keep` remembered
  bool along_row = false;   ///< a line runs along w, not along the channels
  bool joins_rows = false;  ///< and on through all rows of a slice that is the whole volume
  Number first{};           ///< the operand if there is no other, a lower bound, a slope or eps
  Number second{};          ///< the upper bound
  TensorRef operand{};
};

enum class Across { nothing, channels, voxels };

/// Windows that tile the volume. A team owns all slices that touch a window, and meets the
/// window's first voxel first, so it gathers the result in the target without atomics.
struct Pooling {
  struct Axis {
    Divider size{};
    int cells = 1;    ///< of one slice in a window
    int advance = 1;  ///< from one of a slice's windows to the next
    int outputs = 0;
  };

  Axis d{};
  Axis h{};
  Axis w{};
  RowMajor windows{};  ///< of one slice
  Divider window_count{};
  Reducer reducer = Reducer::max;
  Number scale{};  ///< of a sum
  TensorRef target{};
};

/// Keeps a kernel's arguments within what a launch takes. A longer run of steps becomes a further
/// pass.
#ifdef VOXFUSE_SHORT_PROGRAMS
inline constexpr int max_instructions = 8;
#else
inline constexpr int max_instructions = 12;
#endif

struct Program {
  Instruction instructions[max_instructions]{};
  int register_steps = 0;  ///< the leading instructions that engines run on their accumulators
  int steps = 0;
  TensorRef store{};  ///< where the values go, if anywhere
  Pooling pooling{};  ///< if it has a target
  Across across = Across::nothing;
  Reducer reducer = Reducer::sum;
  Number scale{};                    ///< of a sum across channels
  bool needs_tiny_variance = false;  ///< no eps outweighs squares that underflow
  /// Across channels: one value per channel block. Across voxels: one partial per voxel block.
  TensorRef reduced{};
};

}  // namespace voxfuse::detail
