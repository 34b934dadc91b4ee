// The program's elementwise steps on a thread's part of a unit: four channels of a few voxels.
#pragma once

#include <cstdint>

#include "cuda/machine.hpp"
#include "cuda/ptx/gathers.hpp"
#include "kernel/interpreter.hpp"

namespace voxfuse::detail::cuda::pipelined {

/// A cell of a tile in one word.
__device__ __forceinline__ std::uint32_t packed_cell(Index3 cell) {
  return cell.d << 24 | cell.h << 12 | cell.w;
}

template <int Voxels>
struct UnitSteps {
  using Values = float[4][Voxels];

  int sample;
  int first_channel;
  int channels;  ///< that exist from the first on
  Index3 origin;
  Index3 cell_step;
  const std::uint32_t* cells;
  int planes_ahead;     ///< to the next step's voxels; 0 in the last
  std::uint32_t exist;  ///< a bit for each voxel

  /// Few programs keep a value, so `kept` takes no registers.
  __device__ __forceinline__ void run(const Instruction& instruction, Values& values,
                                      volatile float* kept) const {
    const Op op = instruction.op;
    if (suits_registers(op)) {
      run_short<M, 1>(instruction, sample, first_channel, values);
    } else if (op == Op::function) {
      run_function<M>(instruction, values);
    } else if (op == Op::keep) {
      for_each([&](int channel, int voxel) { kept[4 * voxel + channel] = values[channel][voxel]; });
    } else if (op == Op::standardise || op == Op::scaled_exp) {
      standardise(instruction, values);
    } else {
      run_arithmetic(instruction, values, kept);
    }
  }

 private:
  template <class Body>
  __device__ __forceinline__ static void for_each(const Body& body) {
#pragma unroll
    for (int i = 0; i < 4 * Voxels; ++i) body(i % 4, i / 4);
  }

  template <class Element>
  [[nodiscard]] __device__ __forceinline__ const Element* at(const TensorRef& tensor,
                                                             int voxel) const {
    const auto cell = static_cast<int>(cells[voxel]);
    return tensor.at<const Element>(
        sample, first_channel,
        {origin.d + (cell >> 24) * cell_step.d, origin.h + (cell >> 12 & 0xfff) * cell_step.h,
         origin.w + (cell & 0xfff) * cell_step.w});
  }

  [[nodiscard]] __device__ __forceinline__ int channels_of(int voxel) const {
    return (exist >> voxel & 1U) != 0 ? channels : 0;
  }

  template <class Element>
  __device__ __forceinline__ void load(const TensorRef& tensor, Values& values) const {
    using Word = std::conditional_t<sizeof(Element) == 4, std::uint32_t, std::uint16_t>;
    using Four = Packet<Element, 4>;
    const bool in_packets = tensor.c == 1 &&
                            ((tensor.d | tensor.h | tensor.w | channels) & 3) == 0 &&
                            Four::fits(tensor.at<const Element>(sample, first_channel));
    if (__all_sync(~0U, in_packets)) {
      Four packets[Voxels] = {};
#pragma unroll
      for (int voxel = 0; voxel < Voxels; ++voxel) {
        const Element* const source = at<Element>(tensor, voxel);
        load_packet_if(channels_of(voxel) > 0, source, packets[voxel]);
        prefetch_if(channels_of(voxel) > 0, source + stride_times(planes_ahead, tensor.d));
      }
      float fours[Voxels][4];
#pragma unroll
      for (int voxel = 0; voxel < Voxels; ++voxel) packets[voxel].template unpack<M>(fours[voxel]);
      return for_each(
          [&](int channel, int voxel) { values[channel][voxel] = fours[voxel][channel]; });
    }
    std::uint32_t words[4][Voxels] = {};
    for_each([&](int channel, int voxel) {
      load_coherent_if(channel < channels_of(voxel), at<Word>(tensor, voxel) + channel * tensor.c,
                       words[channel][voxel]);
    });
    for_each([&](int channel, int voxel) {
      values[channel][voxel] =
          widen<M>(same_bits<Element>(static_cast<Word>(words[channel][voxel])));
    });
  }

  __device__ __forceinline__ void standardise(const Instruction& instruction,
                                              Values& values) const {
    const TensorRef& table = instruction.operand;
    for_each([&](int channel, int voxel) {
      float2 by{};  // the shift and the scale
      load_packet_if(channel < channels_of(voxel),
                     at<Affine<float>>(table, voxel) + channel * table.c, by);
      float& x = values[channel][voxel];
      x = (instruction.op == Op::scaled_exp ? M::exp(x + by.x) : x + by.x) * by.y;
    });
  }

  __device__ __forceinline__ void run_arithmetic(const Instruction& instruction, Values& values,
                                                 const volatile float* kept) const {
    Values by;
    if (instruction.operand.data) {
      with_storage<float>(instruction.operand.storage,
                          [&](auto tag) { load<Stored<decltype(tag)>>(instruction.operand, by); });
    } else if (instruction.reads_kept) {
      for_each([&](int channel, int voxel) { by[channel][voxel] = kept[4 * voxel + channel]; });
    } else {
      update_each(by, [&](float, int) { return instruction.first.as<float>(); });
    }
    if (instruction.op == Op::multiply) {
      for_each([&](int channel, int voxel) { values[channel][voxel] *= by[channel][voxel]; });
    } else if (instruction.op == Op::divide) {
      for_each([&](int channel, int voxel) { values[channel][voxel] /= by[channel][voxel]; });
    } else {
      const float sign = instruction.op == Op::add ? 1 : -1;
      for_each(
          [&](int channel, int voxel) { values[channel][voxel] += sign * by[channel][voxel]; });
    }
  }
};

}  // namespace voxfuse::detail::cuda::pipelined
