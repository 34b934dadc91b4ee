// Elementwise instructions, each as one scan over a few channels that lie in the first cache.
#pragma once

#include "host/vector/machine.hpp"
#include "host/vector/slices.hpp"
#include "kernel/functions.hpp"

namespace voxfuse::detail::host::VOXFUSE_ISA {

/// Replaces each vector by `body(vector, its offset)`.
template <class Body>
VOXFUSE_INLINE void update(float* values, int length, const Body& body) {
  _Pragma("GCC unroll 2") for (int i = 0; i < length; i += lanes) {
    store(values + i, body(load(values + i), i));
  }
}

template <class Body>
VOXFUSE_INLINE void update(const VectorSlice& slice, const Body& body) {
  for (int channel = 0; channel < slice.channels; ++channel) {
    const int first = channel * slice.pitch;
    update(slice.values + first, length_of(slice),
           [&](Vec x, int i) { return body(x, first + i); });
  }
}

VOXFUSE_INLINE float* kept_values(const VectorSlice& slice) {
  return slice.spare + lanes * slice.pitch;
}

/// An instruction whose operand is a tensor of `Affine`.
template <bool WithExp>
void run_affine(const TensorRef& operand, const VectorSlice& slice) {
  const auto apply = [](Vec x, Vec shift, Vec scale, Vec offset) {
    return (WithExp ? VectorMachine::exp(x + shift) : x + shift) * scale + offset;
  };
  if (!operand.varies_by_voxel()) {
    for (int channel = 0; channel < slice.channels; ++channel) {
      const auto by = *operand.at<const Affine<float>>(slice.sample, slice.first_channel + channel);
      float* const values = slice.values + channel * slice.pitch;
      update(values, length_of(slice), [&](Vec x, int i) {
        // This is often the first step, which finds its values in the second cache.
        constexpr int ahead = 512;
        __builtin_prefetch(values + i + ahead);
        return apply(x, by.shift, by.scale, by.offset);
      });
    }
    return;
  }
  const int pitch = slice.row_pitch;
  float* const shifts = slice.spare;
  float* const scales = shifts + pitch;
  float* const offsets = scales + pitch;
  std::int64_t unpacked = -1;
  for_each_row(slice, operand, 1, [&](float* row, std::int64_t first) {
    const auto* const table = static_cast<const Affine<float>*>(operand.data) + first;
    if (operand.w == 0) {
      const Affine<float> by = *table;
      return update(row, pitch,
                    [&](Vec x, int) { return apply(x, by.shift, by.scale, by.offset); });
    }
    for (int column = 0; first != unpacked && column < pitch; ++column) {
      const Affine<float>& by = table[lesser(column, slice.extents.w - 1) * operand.w];
      shifts[column] = by.shift;
      scales[column] = by.scale;
      offsets[column] = by.offset;
    }
    unpacked = first;
    update(row, pitch, [&](Vec x, int i) {
      return apply(x, load(shifts + i), load(scales + i), load(offsets + i));
    });
  });
}

template <class Operand>
VOXFUSE_INLINE void combine(const Instruction& instruction, const VectorSlice& slice,
                            const Operand& operand) {
  const Op op = instruction.op;
  if (op == Op::multiply) return update(slice, [&](Vec x, int i) { return x * operand(i); });
  if (op == Op::divide) return update(slice, [&](Vec x, int i) { return x / operand(i); });
  if (op == Op::gate) {
    const auto slope = instruction.first.as<float>();
    return update(slice, [&](Vec x, int i) {
      const Vec by = operand(i);
      const Vec scaled = if_less(0, std::abs(slope), x * slope, 0);
      return if_less(0, by, x, if_nan(by, x, scaled));
    });
  }
  if (op == Op::prelu) {
    return update(slice, [&](Vec x, int i) { return if_less(0, x, x, x * operand(i)); });
  }
  const Vec sign = op == Op::add ? 1 : -1;
  update(slice, [&](Vec x, int i) { return x + sign * operand(i); });
}

inline void run_arithmetic(const Instruction& instruction, const VectorSlice& slice) {
  if (!instruction.operand.data && !instruction.reads_kept) {
    const Vec number = instruction.first.as<float>();
    return combine(instruction, slice, [&](int) { return number; });
  }
  float* const operand = instruction.operand.data ? slice.spare : kept_values(slice);
  if (instruction.operand.data) load_slice(with_values(slice, operand), instruction.operand);
  combine(instruction, slice, [&](int i) { return load(operand + i); });
}

template <class List>
void run_function(const Instruction& instruction, const VectorSlice& slice) {
  List::with(instruction.function, [&](auto function) {
    update(slice, [](Vec x, int) { return decltype(function)::template of<VectorMachine>(x); });
  });
}

/// On at most a vector of channels.
inline void run_step(const Instruction& instruction, const VectorSlice& slice) {
  const Op op = instruction.op;
  const Vec first = instruction.first.as<float>();
  const Vec second = instruction.second.as<float>();
  if (op == Op::affine || op == Op::standardise) {
    run_affine<false>(instruction.operand, slice);
  } else if (op == Op::scaled_exp) {
    run_affine<true>(instruction.operand, slice);
  } else if (op == Op::clamp) {
    update(slice, [&](Vec x, int) { return clamped<VectorMachine>(x, first, second); });
  } else if (op == Op::leaky_relu) {
    update(slice, [&](Vec x, int) { return if_less(0, x, x, x * first); });
  } else if (op == Op::function) {
    run_function<Functions>(instruction, slice);
  } else if (op == Op::rare_function) {
    run_function<RareFunctions>(instruction, slice);
  } else if (op == Op::keep) {
    const float* const values = slice.values;
    update(with_values(slice, kept_values(slice)), [&](Vec, int i) { return load(values + i); });
  } else {
    run_arithmetic(instruction, slice);
  }
}

}  // namespace voxfuse::detail::host::VOXFUSE_ISA
