// Pointwise instructions, each as one sweep over a few channels that lie in the first cache.
#pragma once

#include "host/vector/blocks.hpp"
#include "host/vector/machine.hpp"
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
VOXFUSE_INLINE void update(const Block& block, const Body& body) {
  for (int channel = 0; channel < block.channels; ++channel) {
    const int first = channel * block.pitch;
    update(block.values + first, length_of(block),
           [&](Vec x, int i) { return body(x, first + i); });
  }
}

VOXFUSE_INLINE float* kept_values(const Block& block) { return block.spare + lanes * block.pitch; }

/// An instruction whose operand is a tensor of `Affine`.
template <bool WithExp>
void run_affine(const TensorRef& operand, const Block& block) {
  const auto apply = [](Vec x, Vec shift, Vec scale, Vec offset) {
    return (WithExp ? VectorMachine::exp(x + shift) : x + shift) * scale + offset;
  };
  if (!operand.varies_by_voxel()) {
    for (int channel = 0; channel < block.channels; ++channel) {
      const auto by = *operand.at<const Affine<float>>(block.sample, block.first_channel + channel);
      float* const values = block.values + channel * block.pitch;
      update(values, length_of(block), [&](Vec x, int i) {
        // This is often the first step, which finds its values in the second cache.
        constexpr int ahead = 512;
        __builtin_prefetch(values + i + ahead);
        return apply(x, by.shift, by.scale, by.offset);
      });
    }
    return;
  }
  const int pitch = block.row_pitch;
  float* const shifts = block.spare;
  float* const scales = shifts + pitch;
  float* const offsets = scales + pitch;
  std::int64_t unpacked = -1;
  for_each_row(block, operand, 1, [&](float* row, std::int64_t first) {
    const auto* const table = static_cast<const Affine<float>*>(operand.data) + first;
    if (operand.w == 0) {
      const Affine<float> by = *table;
      return update(row, pitch,
                    [&](Vec x, int) { return apply(x, by.shift, by.scale, by.offset); });
    }
    for (int column = 0; first != unpacked && column < pitch; ++column) {
      const Affine<float>& by = table[lesser(column, block.extents.w - 1) * operand.w];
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
VOXFUSE_INLINE void combine(Op op, const Block& block, const Operand& operand) {
  if (op == Op::multiply) return update(block, [&](Vec x, int i) { return x * operand(i); });
  if (op == Op::divide) return update(block, [&](Vec x, int i) { return x / operand(i); });
  if (op == Op::prelu) {
    return update(block, [&](Vec x, int i) { return if_less(0, x, x, x * operand(i)); });
  }
  const Vec sign = op == Op::add ? 1 : -1;
  update(block, [&](Vec x, int i) { return x + sign * operand(i); });
}

inline void run_arithmetic(const Instruction& instruction, const Block& block) {
  if (!instruction.operand.data && !instruction.reads_kept) {
    const Vec number = instruction.first.as<float>();
    return combine(instruction.op, block, [&](int) { return number; });
  }
  float* const operand = instruction.operand.data ? block.spare : kept_values(block);
  if (instruction.operand.data) load_block(with_values(block, operand), instruction.operand);
  combine(instruction.op, block, [&](int i) { return load(operand + i); });
}

template <class List>
void run_function(const Instruction& instruction, const Block& block) {
  List::with(instruction.function, [&](auto function) {
    update(block, [](Vec x, int) { return decltype(function)::template of<VectorMachine>(x); });
  });
}

/// On at most a vector of channels.
inline void run_step(const Instruction& instruction, const Block& block) {
  const Op op = instruction.op;
  const Vec first = instruction.first.as<float>();
  const Vec second = instruction.second.as<float>();
  if (op == Op::affine || op == Op::standardise) {
    run_affine<false>(instruction.operand, block);
  } else if (op == Op::scaled_exp) {
    run_affine<true>(instruction.operand, block);
  } else if (op == Op::clamp) {
    update(block, [&](Vec x, int) { return clamped<VectorMachine>(x, first, second); });
  } else if (op == Op::leaky_relu) {
    update(block, [&](Vec x, int) { return if_less(0, x, x, x * first); });
  } else if (op == Op::function) {
    run_function<Functions>(instruction, block);
  } else if (op == Op::rare_function) {
    run_function<RareFunctions>(instruction, block);
  } else if (op == Op::keep) {
    const float* const values = block.values;
    update(with_values(block, kept_values(block)), [&](Vec, int i) { return load(values + i); });
  } else {
    run_arithmetic(instruction, block);
  }
}

}  // namespace voxfuse::detail::host::VOXFUSE_ISA
