// Runs the elementwise steps that the direct epilogue has no registers for: functions after a long
// sum, kept values and tensor operands. They take a few pieces of the accumulators at a time.
#pragma once

#include <cstdint>
#include <type_traits>

#include "cuda/epilogue/steps_in_place.hpp"
#include "cuda/wgmma/pieces.hpp"

namespace voxfuse::detail::cuda {

/// An operand that varies by voxel must have the strides of the table of columns.
template <int Columns, int Pair>
class LaterSteps {
 public:
  using Pieces = WarpPieces<Columns, Pair>;

  __device__ __forceinline__ explicit LaterSteps(const Pieces& warp)
      : warp_(warp), program_(warp.program) {}

  template <int First = 0>
  __device__ __forceinline__ void run(WarpgroupSums<Columns>& sums) const {
    constexpr int left = Pieces::count - First;
    constexpr int size = left < 2 * part_sums ? left : part_sums;
    if (warp_.channels <= 0 || 4 * First >= warp_.tiling.strips.run_columns) return;
    float values[2][size];
#pragma unroll
    for (int i = 0; i < 2 * size; ++i) values[i % 2][i / 2] = sums[i % 2][First + i / 2];
    run_part<First>(values);
#pragma unroll
    for (int i = 0; i < 2 * size; ++i) sums[i % 2][First + i / 2] = values[i % 2][i / 2];
    if constexpr (size < left) run<First + size>(sums);
  }

 private:
  static constexpr int part_sums = 16;  // of one row

  template <int First, int Size>
  __device__ __forceinline__ void run_part(float (&values)[2][Size]) const {
    const auto update_slowly = [&](const auto& body) { update_in_loop(values, First, body); };
    const int own = opaque(warp_.channel());
    const RowChannels rows{warp_.sample, warp_.first_channel + own, warp_.channels - own,
                           Pair == 1 ? 8 : 0};
    float kept[2][Size] = {};
#pragma unroll 1
    for (int step = program_.register_steps; step < program_.steps; ++step) {
      const Instruction& instruction = program_.instructions[step];
      if (instruction.op == Op::keep) {
#pragma unroll
        for (int i = 0; i < 2 * Size; ++i) set_in_place(kept[i % 2][i / 2], values[i % 2][i / 2]);
      } else if (instruction.reads_kept) {
        combine(instruction.op, values, kept);
      } else if (instruction.operand.varies_by_voxel()) {
        float loaded[2][Size];
        load<First>(instruction.operand, loaded);
        combine(instruction.op, values, loaded);
      } else {
        run_by_channel(instruction, rows, values, update_slowly);
      }
    }
  }

  /// Calls `body(index)` from a branch for each index, as only constants can index registers.
  template <int First, int End, class Body>
  __device__ __forceinline__ static void with_constant(int index, const Body& body) {
    if constexpr (First + 1 == End) {
      body(std::integral_constant<int, First>{});
    } else if (index < (First + End) / 2) {
      with_constant<First, (First + End) / 2>(index, body);
    } else {
      with_constant<(First + End) / 2, End>(index, body);
    }
  }

  /// As `update_in_place`. Unrolled, a function would push the products out of the cache of
  /// instructions.
  template <int Size, class Body>
  __device__ __forceinline__ void update_in_loop(float (&values)[2][Size], int first,
                                                 const Body& body) const {
    constexpr int together = Size % 4 == 0 ? 4 : 6;
    static_assert(Size % together == 0);
    const int turns =
        min(Size / together, divide_up(warp_.tiling.strips.run_columns - 4 * first, 4 * together));
#pragma unroll 1
    for (int turn = 0; turn < turns; ++turn) {
      float few[2][together] = {};
      const auto exchange = [&](const auto& copy) {
        with_constant<0, Size / together>(turn, [&](auto known) {
#pragma unroll
          for (int i = 0; i < 2 * together; ++i)
            copy(values[i % 2][known.value * together + i / 2], few[i % 2][i / 2]);
        });
      };
      exchange([](float value, float& own) { set_in_place(own, value); });
      update_in_place(few, body);
      exchange([](float& value, float own) { set_in_place(value, own); });
    }
  }

  /// Adds, subtracts or multiplies.
  template <int Size>
  __device__ __forceinline__ static void combine(Op op, float (&values)[2][Size],
                                                 const float (&by)[2][Size]) {
    const auto update = [&](const auto& body) {
#pragma unroll
      for (int i = 0; i < 2 * Size; ++i)
        set_in_place(values[i % 2][i / 2], body(values[i % 2][i / 2], by[i % 2][i / 2]));
    };
    const float sign = op == Op::add ? 1 : -1;
    if (op == Op::multiply) update([](float x, float y) { return x * y; });
    if (op != Op::multiply) update([&](float x, float y) { return x + sign * y; });
  }

  template <int First, int Size>
  __device__ __forceinline__ void load(const TensorRef& tensor, float (&loaded)[2][Size]) const {
    constexpr int first_piece = First / Pieces::piece_sums;
    constexpr int pieces = divide_up(Size, Pieces::piece_sums);
    constexpr int halves = Pieces::halves;
    std::uint32_t bits[pieces * halves][8] = {};
    const auto load_words = [&]<class Word>() {
      const char* const first = warp_.template start_in<sizeof(Word)>(tensor);
      const int stride = opaque(static_cast<int>(tensor.c));
#pragma unroll
      for (int index = 0; index < pieces; ++index) {
        const int column = warp_.own_column(first_piece + index);
        const char* const voxel = moved(first, Pieces::offset_of(column), sizeof(Word));
#pragma unroll
        for (int row = 0; row < 8 * halves; ++row) {
          load_coherent_if(warp_.is_voxel(column) && row < warp_.channels,
                           reinterpret_cast<const Word*>(moved(voxel, stride, row * sizeof(Word))),
                           bits[index * halves + row / 8][row % 8]);
        }
      }
    };
    tensor.storage == Storage::native ? load_words.template operator()<std::uint32_t>()
                                      : load_words.template operator()<std::uint16_t>();
#pragma unroll
    for (int i = 0; i < pieces * halves; ++i) {
      warp_.turn_back(bits[i], first_piece + i / halves, i % halves,
                      [&](int sum, int half, float x) { loaded[half][sum - First] = x; });
    }
    const auto lower = [](float x) { return static_cast<std::uint16_t>(__float_as_uint(x)); };
    if (tensor.storage == Storage::float16)
      update_in_place(loaded, [&](float x, int) { return M::widen(same_bits<Float16>(lower(x))); });
    if (tensor.storage == Storage::bfloat16)
      update_in_place(loaded,
                      [&](float x, int) { return M::widen(same_bits<BFloat16>(lower(x))); });
  }

  const Pieces& warp_;
  const Program& program_;
};

}  // namespace voxfuse::detail::cuda
