// A pass of elementwise steps between tensors of one layout, at the speed of memory.
//
// A row is a contiguous run: one channel of a sample, or a whole sample if channels come last. A
// thread takes quads that lie so far apart that they all have the same four channels:
//
//   row  [ head | 0 1 2 3 0 1 2 3 0 1 2 3 | 4 5 6 7 4 5 6 7 4 5 6 | tail ]   thread of each quad
//
// Two more threads take the elements before the first aligned quad and after the last. Where the
// channels are whole quads, a tensor may have gaps between its voxels, as part of a concatenation.
#pragma once

#include <cstdint>

#include "kernel/interpreter.hpp"
#include "kernel/team.hpp"

namespace voxfuse::detail {

/// The quads that a thread has in flight.
KOKKOS_FORCEINLINE_FUNCTION constexpr int elementwise_slots(int element_bytes) {
  return 32 / element_bytes;
}

struct ElementwiseTiling {
  static constexpr int team_items = 128;

  std::int64_t length = 0;  ///< of a row
  Divider rows{};           ///< in a sample
  Divider period{};         ///< of the channels along a row
  Divider spacing{};        ///< from one of a thread's quads to the next
  int spacing_voxels = 0;   ///< likewise, if any tensor has gaps
  int depth = 1;            ///< the quads of a thread
  Divider row_items{};
  int quad_items = 0;  ///< those of a row that take whole quads
  int phase = 0;       ///< elements from an aligned address to the start of the target
  int items = 0;
  int teams = 0;
};

/// For a pass that also sums each channel. A chunk is `spacing` neighbouring items.
struct SummingTiling {
  static constexpr int scratch_bytes = 4 * ElementwiseTiling::team_items * sizeof(double);

  Divider row_teams{};
  int chunks = 0;    ///< of a row
  int partials = 0;  ///< of a channel, as the next pass reads them
};

struct ElementwiseArguments {
  ElementwiseTiling tiling;
  TensorRef source;
  int parts;  ///< neighbouring samples of the source that add up to one; then the depth is 1
  Program program;
  SummingTiling summing{};
};

/// Without the rare instructions it needs fewer registers.
template <class M, class T, bool WithRare>
struct ElementwiseKernel : ElementwiseArguments {
  static constexpr int slots = elementwise_slots(sizeof(T));
  using Values = T[4][slots];

  /// A thread's elements.
  struct Share {
    int sample;
    int row;
    std::int64_t first;  ///< in the row; negative for a head
    int voxel;           ///< of the first, if any tensor has gaps
    int quads;           ///< whole ones
    unsigned lanes;      ///< the elements of a head or a tail, as bits
    int channels[4];

    [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION bool has(int lane) const {
      return (lanes >> lane & 1U) != 0;
    }
  };

  template <class Team>
  KOKKOS_FORCEINLINE_FUNCTION void operator()(const Team& team) const {
    // Backwards, as the end of what the last pass wrote is still in the cache.
    const int first = (tiling.teams - 1 - team.league_rank()) * ElementwiseTiling::team_items;
    for_each_item<M>(team, lesser(tiling.items - first, ElementwiseTiling::team_items),
                     [&](int item) { M::reread(*this).run_item(first + item); });
  }

  KOKKOS_FORCEINLINE_FUNCTION void run_item(int number) const {
    const Share share = locate(number);
    Values values = {};
    compute(share, values);
    write(program.store, share, values);
  }

  KOKKOS_FORCEINLINE_FUNCTION void compute(const Share& share, Values& values) const {
    if (parts > 1) {
      add_parts(share, values);
    } else {
      read<0, slots>(source, share, [&](int lane, int slot, T x) { values[lane][slot] = x; });
    }
    VOXFUSE_KEEP_LOOP
    for (int step = 0; step < program.steps; ++step) {
      run(program.instructions[step], share, values);
    }
  }

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION Share locate(int number) const {
    const int item = tiling.row_items.peel(number);
    const int row = tiling.rows.peel(number);
    const std::int64_t start =
        tiling.phase + stride_times(number, program.store.n) + stride_times(row, program.store.c);
    const auto head = static_cast<int>(lesser(-start & 3, tiling.length));
    const auto whole = static_cast<int>((tiling.length - head) >> 2);
    const int spacing = tiling.spacing.divisor();
    Share share{number, row, 0, 0, 0, 0, {}};
    int quad = -1;
    int turn = -1;
    if (item < tiling.quad_items) {
      const Division place = tiling.spacing(item);
      turn = place.remainder;
      quad = place.quotient * spacing * tiling.depth + turn;
      if (tiling.spacing_voxels > 0) {
        share.voxel = place.quotient * tiling.spacing_voxels * tiling.depth +
                      tiling.period(4 * turn).quotient;
      }
      share.quads =
          lesser(tiling.spacing(greater(whole - quad, 0) + spacing - 1).quotient, tiling.depth);
    } else if (item == tiling.quad_items) {
      share.lanes = 0xf0U >> head & 0xfU;
    } else {
      quad = whole;
      turn = tiling.spacing(whole).remainder;
      share.lanes = (1U << ((tiling.length - head) & 3)) - 1;
    }
    share.first = head + 4 * std::int64_t{quad};
    VOXFUSE_UNROLL
    for (int lane = 0; lane < 4; ++lane) {
      share.channels[lane] = row + tiling.period(greater(head + 4 * turn + lane, 0)).remainder;
    }
    return share;
  }

  template <class Element>
  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION Element* first_in(const TensorRef& tensor,
                                                              const Share& share) const {
    return tensor.at<Element>(share.sample, share.row) + share.first +
           stride_times(share.voxel, tensor.w - tiling.period.divisor());
  }

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION std::int64_t step_in(const TensorRef& tensor) const {
    return tiling.spacing_voxels > 0 ? stride_times(tiling.spacing_voxels, tensor.w)
                                     : std::int64_t{4} * tiling.spacing.divisor();
  }

  /// Calls `body(lane, slot, value)` for the slots from `First` on, with zero where none exists.
  template <int First, int Count, class Body>
  KOKKOS_FORCEINLINE_FUNCTION void read(const TensorRef& tensor, const Share& share,
                                        const Body& body) const {
    with_storage<T>(tensor.storage, [&](auto tag) {
      using Element = Stored<decltype(tag)>;
      using Four = Packet<Element, 4>;
      const auto* const first = first_in<const Element>(tensor, share);
      const std::int64_t step = step_in(tensor);
      const Element* next = first + First * step;
      Four loaded[Count] = {};
      VOXFUSE_UNROLL
      for (int i = 0; i < Count; ++i) {
        if (First + i < share.quads) loaded[i] = M::template load<Four>(next);
        M::advance(next, step);
      }
      VOXFUSE_UNROLL
      for (int i = 0; i < Count; ++i) {
        T quad[4];
        loaded[i].template unpack<M>(quad);
        if (First + i == 0 && share.lanes != 0) {
          VOXFUSE_UNROLL
          for (int lane = 0; lane < 4; ++lane) {
            if (share.has(lane)) quad[lane] = widen<M>(first[lane]);
          }
        }
        VOXFUSE_UNROLL
        for (int lane = 0; lane < 4; ++lane) body(lane, First + i, quad[lane]);
      }
    });
  }

  KOKKOS_FORCEINLINE_FUNCTION void write(const TensorRef& tensor, const Share& share,
                                         const Values& values) const {
    with_storage<T>(tensor.storage, [&](auto tag) {
      using Element = Stored<decltype(tag)>;
      auto* const first = first_in<Element>(tensor, share);
      const std::int64_t step = step_in(tensor);
      Element* next = first;
      VOXFUSE_UNROLL
      for (int slot = 0; slot < slots; ++slot) {
        const T quad[4] = {values[0][slot], values[1][slot], values[2][slot], values[3][slot]};
        if (slot < share.quads) M::store(next, Packet<Element, 4>::template pack<M>(quad));
        M::advance(next, step);
      }
      if (share.lanes != 0) {
        VOXFUSE_UNROLL
        for (int lane = 0; lane < 4; ++lane) {
          if (share.has(lane)) first[lane] = narrow<M, Element>(values[lane][0]);
        }
      }
    });
  }

  /// Parts are few and small, so a thread has one quad and many of its parts in flight.
  KOKKOS_FORCEINLINE_FUNCTION void add_parts(const Share& share, Values& values) const {
    using Four = Packet<T, 4>;
    constexpr int batch = slots + slots / 2;
    const T* next = source.at<const T>(share.sample * parts, share.row) + share.first;
    const bool in_packets = share.quads > 0 && source.n % 4 == 0 && Four::fits(next);
    const unsigned lanes = share.quads > 0 ? 0xfU : share.lanes;
    VOXFUSE_KEEP_LOOP
    for (int left = parts; left > 0; left -= batch) {
      Four loaded[batch] = {};
      const auto load_each = [&](const auto& load) {
        VOXFUSE_UNROLL
        for (int i = 0; i < batch; ++i) {
          if (i < left) load(loaded[i]);
          M::advance(next, source.n);
        }
      };
      if (in_packets) {
        load_each([&](Four& part) { part = M::template load<Four>(next); });
      } else {
        load_each([&](Four& part) {
          VOXFUSE_UNROLL
          for (int lane = 0; lane < 4; ++lane) {
            if ((lanes >> lane & 1U) != 0) part.words[lane] = next[lane];
          }
        });
      }
      VOXFUSE_UNROLL
      for (int lane = 0; lane < 4; ++lane) {
        T sum = 0;
        VOXFUSE_UNROLL
        for (const Four& part : loaded) sum += part.words[lane];
        values[lane][0] += sum;
      }
    }
  }

  KOKKOS_FORCEINLINE_FUNCTION void run(const Instruction& instruction, const Share& share,
                                       Values& values) const {
    const Op op = instruction.op;
    if (op == Op::affine || op == Op::standardise || op == Op::scaled_exp) {
      Affine<T> by[4];
      VOXFUSE_UNROLL
      for (int lane = 0; lane < 4; ++lane) {
        by[lane] = *instruction.operand.at<const Affine<T>>(share.sample, share.channels[lane]);
      }
      update_each(values, [&](T x, int lane) { return x + by[lane].shift; });
      if (op == Op::scaled_exp) update_each(values, [](T x, int) { return M::exp(x); });
      update_each(values, [&](T x, int lane) { return x * by[lane].scale + by[lane].offset; });
    } else if (suits_registers(op)) {
      run_short<M, 1>(instruction, 0, 0, values);
    } else if (op == Op::function) {
      run_function<M>(instruction, values);
    } else if (WithRare && op == Op::rare_function) {
      if constexpr (WithRare) run_function<M, RareFunctions>(instruction, values);
    } else if (!instruction.operand.varies_by_voxel()) {
      T by[4];
      VOXFUSE_UNROLL
      for (int lane = 0; lane < 4; ++lane) {
        by[lane] = *instruction.operand.at<const T>(share.sample, share.channels[lane]);
        if (op == Op::subtract) by[lane] = -by[lane];
      }
      if (WithRare && op == Op::prelu) {
        update_each(values, [&](T x, int lane) { return x > 0 ? x : x * by[lane]; });
      } else if (op == Op::multiply) {
        update_each(values, [&](T x, int lane) { return x * by[lane]; });
      } else {
        update_each(values, [&](T x, int lane) { return x + by[lane]; });
      }
    } else {
      const T factor = op == Op::gate ? instruction.first.as<T>() : (op == Op::subtract ? -1 : 1);
      const auto combine = [&](int lane, int slot, T by) {
        T& x = values[lane][slot];
        x = op == Op::multiply ? x * by : (op == Op::gate ? gated(x, by, factor) : x + factor * by);
      };
      // In halves, which spares the registers of every other pass.
      read<0, slots / 2>(instruction.operand, share, combine);
      read<slots / 2, slots / 2>(instruction.operand, share, combine);
    }
  }
};

}  // namespace voxfuse::detail
