// The program's elementwise steps on a piece.
#pragma once

#include <cstdint>
#include <type_traits>

#include "cuda/epilogue/steps_in_place.hpp"
#include "cuda/pipelined/piece.hpp"

namespace voxfuse::detail::cuda::pipelined {

template <int Units, int Voxels>
class PieceSteps {
 public:
  using Values = typename Piece<Units, Voxels>::Values;

  __device__ __forceinline__ PieceSteps(const Arguments& arguments, const Scratch& scratch,
                                        int thread, int unit, int step)
      : arguments_(arguments), scratch_(scratch), thread_(thread), unit_(unit), step_(step) {}

  /// Those after the leading one. There must be one.
  __device__ __forceinline__ void run(Values& values) const {
    volatile Values kept;  // in local memory, as few programs need it
    int index = arguments_.leading_steps;
#pragma unroll 1
    do {
      const Instruction& instruction = arguments_.program.instructions[index];
      const Op op = instruction.op;
      if (op == Op::affine) {
        run_affine(instruction, index, values);
      } else if (suits_registers(op)) {
        run_limit_in_place(instruction, values);
      } else if (op == Op::function) {
        run_function_in_place(instruction,
                              [&](const auto& body) { update_in_place(values, body); });
      } else if (op <= Op::divide) {
        run_arithmetic(instruction, (arguments_.operands_in_packets >> index & 1U) != 0, values,
                       kept);
      } else if (op == Op::keep) {
        for_each([&](int row, int voxel) { kept[row][voxel] = values[row][voxel]; });
      } else {
        standardise(instruction, values);
      }
    } while (++index < arguments_.program.steps);
  }

 private:
  static constexpr int rows = Units * strand_channels;

  template <class Body>
  __device__ __forceinline__ static void for_each(const Body& body) {
#pragma unroll
    for (int i = 0; i < rows * Voxels; ++i) body(i / Voxels, i % Voxels);
  }

  /// Read for each step that needs it. Or all that follows from it is worked out before the first.
  [[nodiscard]] __device__ __forceinline__ Piece<Units, Voxels> read_piece() const {
    return {scratch_.fixed(), thread_, unit_};
  }

  __device__ __forceinline__ void run_affine(const Instruction& instruction, int index,
                                             Values& values) const {
    const std::uint32_t in_scratch = arguments_.tables_in_scratch;
    Affine<float> by[rows];
    if ((in_scratch >> index & 1U) != 0) {
      const auto* const table =
          scratch_.table(__popc(in_scratch & ((1U << index) - 1)), unit_) + thread_ % 4;
#pragma unroll
      for (int row = 0; row < rows; ++row) by[row] = read_now(table[row * unit_strands]);
    } else {
      const auto piece = read_piece();
      const auto* const table = instruction.operand.at<const Affine<float>>(piece.sample(), 0);
#pragma unroll
      for (int row = 0; row < rows; ++row)
        by[row] = table[piece.place(row / 4).first_channel + row % 4];
    }
    run_affine_in_place(instruction, values, [&](int row) { return by[row]; });
  }

  /// Calls `body(row, voxel, exists, address)` for every `Group`-th row.
  template <class Element, int Group, class Body>
  __device__ __forceinline__ void visit(const TensorRef& tensor, const Body& body) const {
    const auto piece = read_piece();
    std::int64_t offsets[Voxels];
#pragma unroll
    for (int voxel = 0; voxel < Voxels; ++voxel)
      offsets[voxel] = tensor.offset(piece.voxel(voxel, step_, arguments_.output_step));
#pragma unroll
    for (int unit = 0; unit < Units; ++unit) {
      const auto* first = tensor.at<const Element>(piece.sample(), piece.place(unit).first_channel,
                                                   piece.phase(unit));
#pragma unroll
      for (int row = 4 * unit; row < 4 * unit + 4; row += Group, M::advance(first, tensor.c)) {
#pragma unroll
        for (int voxel = 0; voxel < Voxels; ++voxel)
          body(row, voxel, piece.has(row, voxel), first + offsets[voxel]);
      }
    }
  }

  template <class Element>
  __device__ __forceinline__ void load(const TensorRef& tensor, bool in_packets,
                                       Values& values) const {
    const std::int64_t ahead = stride_times(arguments_.output_step.d, tensor.d);
    if (in_packets) {
      Packet<Element, 4> packets[Units][Voxels];
      visit<Element, 4>(tensor, [&](int row, int voxel, bool exists, const Element* source) {
        load_packet_if(exists, source, packets[row / 4][voxel]);
        prefetch_if(exists, source + ahead);
      });
      return for_each([&](int row, int voxel) {
        float four[4];
        packets[row / 4][voxel].template unpack<M>(four);
        values[row][voxel] = four[row % 4];
      });
    }
    using Word = std::conditional_t<sizeof(Element) == 4, std::uint32_t, std::uint16_t>;
    std::uint32_t words[rows][Voxels] = {};
    visit<Word, 1>(tensor, [&](int row, int voxel, bool exists, const Word* source) {
      load_coherent_if(exists, source, words[row][voxel]);
      prefetch_if(exists, source + ahead);
    });
    for_each([&](int row, int voxel) {
      values[row][voxel] = widen<M>(same_bits<Element>(static_cast<Word>(words[row][voxel])));
    });
  }

  __device__ __forceinline__ void standardise(const Instruction& instruction,
                                              Values& values) const {
    visit<Affine<float>, 1>(instruction.operand, [&](int row, int voxel, bool exists,
                                                     const void* source) {
      float2 by{};  // the shift and the scale
      load_packet_if(exists, source, by);
      const float x = values[row][voxel] + by.x;
      set_in_place(values[row][voxel], (instruction.op == Op::scaled_exp ? M::exp(x) : x) * by.y);
    });
  }

  __device__ __forceinline__ void run_arithmetic(const Instruction& instruction, bool in_packets,
                                                 Values& values,
                                                 const volatile Values& kept) const {
    Values by;
    if (instruction.operand.data) {
      with_storage<float>(instruction.operand.storage, [&](auto tag) {
        load<Stored<decltype(tag)>>(instruction.operand, in_packets, by);
      });
    } else if (instruction.reads_kept) {
      for_each([&](int row, int voxel) { by[row][voxel] = kept[row][voxel]; });
    } else {
      for_each([&](int row, int voxel) { by[row][voxel] = instruction.first.as<float>(); });
    }
    const auto update = [&](const auto& body) {
      for_each([&](int row, int voxel) {
        set_in_place(values[row][voxel], body(values[row][voxel], by[row][voxel]));
      });
    };
    if (instruction.op <= Op::subtract) {
      const float sign = instruction.op == Op::add ? 1 : -1;
      update([&](float x, float other) { return x + sign * other; });
    } else if (instruction.op == Op::multiply) {
      update([](float x, float other) { return x * other; });
    } else if (instruction.op == Op::gate) {
      update([&](float x, float other) { return gated(x, other, instruction.first.as<float>()); });
    } else {
      update([](float x, float other) { return x / other; });
    }
  }

  const Arguments& arguments_;
  const Scratch& scratch_;
  int thread_;
  int unit_;
  int step_;
};

}  // namespace voxfuse::detail::cuda::pipelined
