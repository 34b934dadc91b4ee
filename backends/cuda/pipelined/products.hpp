// A consumer's products: it takes tiles from the converters' rings in turn, and chains of weights
// from a third ring, which the last warp to finish with a slot refills.
//
// A lone warp needs 50 cycles for a branch or a load, and only the other consumers hide them. So
// plain chains have a short way of their own, and look for the next while the tensor cores work.
#pragma once

#include <cstdint>
#include <type_traits>

#include "cuda/pipelined/arguments.hpp"
#include "cuda/ptx/wgmma.hpp"
#include "cuda/split/drift.hpp"
#include "cuda/split/tile.hpp"

namespace voxfuse::detail::cuda::pipelined {

template <int Shape>
using Totals = UnitSums<kernel_shapes[Shape].columns / unit_channels>[kernel_shapes[Shape].patches];

__device__ __forceinline__ void fetch_chain(const Arguments& arguments, const Scratch& scratch,
                                            WeightSlot& slot, ChainSpan span) {
  copy_bulk(&slot.header,
            arguments.tables.weights + scratch.job().weights + std::int64_t{span.start} * 16,
            span.bytes, slot.full);
}

template <int Shape, bool Splits>
class Products {
 public:
  __device__ __forceinline__ Products(const Arguments& arguments, const Scratch& scratch,
                                      int number)
      : arguments_(arguments),
        map_(arguments.layout.scratch),
        scratch_(scratch),
        number_(number),
        stages_(uniform(scratch.job().stages)),
        streams_(uniform(scratch.job().chains) > arguments.layout.weight_slots ? 1 : 0),
        ring_bytes_(lesser(uniform(scratch.job().chains), arguments.layout.weight_slots) *
                    map_.weight_bytes),
        next_{Cursor::first_tile(map_, 0), {map_.weights}},
        other_tiles_(Cursor::first_tile(map_, 1)),
        stage_weights_{map_.weights} {
    if (number == consumers - 1) end_turn();
  }

  /// All stages of a step along d.
  __device__ __forceinline__ void add_step(Totals<Shape>& totals) {
    int stages = stages_;
#pragma unroll 1
    while (stages > 0) {
      if (__builtin_expect(!next_.is_plain(), 0)) wait_for_next();
      const Pairing now = next_;
      if (__builtin_expect(now.is_plain(), 1)) {
        add_plain_chain(totals, now, [&] {
          move_on(stages);
          look_ahead();
        });
      } else {
        if (now.control.has(now.band.bits & (finite | not_finite | zeros)))
          add_any_chain(totals, now);
        move_on(stages);
        next_.control = {};
      }
      release(now);
    }
  }

  /// No copy may be on its way when the team ends.
  __device__ __forceinline__ void end() {
    if (number_ == 0) begin_turn();
#pragma unroll 1
    for (int bytes = 0; bytes < ring_bytes_; bytes += map_.weight_bytes) {
      wait_for_phase(weights_of(next_).full, next_.weights.parity());
      advance_weights();
    }
  }

 private:
  static constexpr KernelShape shape = kernel_shapes[Shape];
  static constexpr int units = shape.columns / unit_channels;
  static constexpr int consumers = shape.consumers;
  static constexpr int converters = team_groups - consumers;
  static constexpr int lo_of_tile = 1;
  static constexpr int lo_of_weights = 2;
  static constexpr int longest_chain = Splits ? safe_chain_steps : most_chain_steps;

  /// A band of a tile, and a chain. Either is zero until it is known to have come.
  struct Pairing {
    Cursor tile;
    Cursor weights;
    Band band{};
    ChainControl control{};

    [[nodiscard]] __device__ __forceinline__ bool is_plain() const {
      return control.has(band.bits & plain);
    }
    [[nodiscard]] __device__ __forceinline__ bool has_next_band() const {
      return (band.bits & Band::has_next) != 0;
    }
    [[nodiscard]] __device__ __forceinline__ bool keeps_weights() const {
      return has_next_band() && control.has(ChainControl::stage_fits);
    }
  };

  /// The low words of a chain's descriptors, and what moves them, in units of 16 bytes.
  struct Operands {
    std::uint32_t tile;
    const std::uint32_t* words;
    std::uint32_t weights;
    std::uint32_t part;  ///< of a step's weights
    int steps;
  };

  /// The consumers take turns to start their products, so that one multiplies while the other adds.
  __device__ __forceinline__ void begin_turn() const {
    meet_at<2 * group_threads>(consumer_barrier + number_);
  }
  __device__ __forceinline__ void end_turn() const {
    signal_at<2 * group_threads>(
        consumer_barrier +
        (consumers == 2 ? number_ ^ 1 : (number_ + 1 < consumers ? number_ + 1 : 0)));
  }

  [[nodiscard]] __device__ __forceinline__ TileSlot& tile_of(const Pairing& pairing) const {
    return *scratch_.at<TileSlot>(pairing.tile.offset());
  }
  [[nodiscard]] __device__ __forceinline__ WeightSlot& weights_of(const Pairing& pairing) const {
    return *scratch_.at<WeightSlot>(pairing.weights.offset());
  }

  __device__ __forceinline__ void take_next(Band band, std::uint32_t control) {
    next_.band = {uniform(band.bits), band.factor};
    next_.control = {static_cast<std::uint32_t>(uniform(static_cast<int>(control)))};
  }

  __device__ __forceinline__ void wait_for_next() {
    wait_for_phase(weights_of(next_).full, next_.weights.parity());
    const std::uint32_t control = weights_of(next_).header.control.bits;
    wait_for_phase(tile_of(next_).full, next_.tile.parity());
    take_next(tile_of(next_).band, control);
  }

  __device__ __forceinline__ void look_ahead() {
    TileSlot& tile = tile_of(next_);
    WeightSlot& weights = weights_of(next_);
    const uint2 band = read_if_ready(tile.full, next_.tile.parity(), &tile.band);
    const uint2 header = read_if_ready(weights.full, next_.weights.parity(), &weights.header);
    take_next({static_cast<int>(band.x), __uint_as_float(band.y)}, header.x);
  }

  __device__ __forceinline__ void advance_weights() {
    next_.weights.advance(map_.weight_bytes, map_.weights + ring_bytes_, ring_bytes_, streams_);
  }

  /// A further band comes from the same converter, and takes the stage's chains again.
  __device__ __forceinline__ void move_on(int& stages) {
    advance_weights();
    const bool ends_band = next_.control.has(ChainControl::ends_stage);
    const bool ends_stage = ends_band && !next_.has_next_band();
    Cursor later = next_.tile;
    later.advance_tiles(map_, converters);
    next_.tile = converters > 1 && ends_stage ? other_tiles_ : (ends_band ? later : next_.tile);
    other_tiles_ = ends_stage ? later : other_tiles_;
    next_.weights = ends_band && next_.keeps_weights() ? stage_weights_ : next_.weights;
    stage_weights_ = ends_band ? next_.weights : stage_weights_;
    stages -= ends_stage ? 1 : 0;
  }

  __device__ __forceinline__ void release(const Pairing& done) const {
    arrive(tile_of(done).empty, done.control.has(ChainControl::ends_stage));
    WeightSlot& slot = weights_of(done);
    if (streams_ != 0 && !done.keeps_weights() &&
        is_last_warp<consumers * group_warps>(slot.releases))
      fetch_chain(arguments_, scratch_, slot, slot.header.next[done.has_next_band() ? 1 : 0]);
  }

  [[nodiscard]] __device__ __forceinline__ Operands operands_of(const Pairing& pairing, int patch,
                                                                std::uint32_t columns) const {
    const auto data_after = [](const auto& slot) { return shared_address(&slot + 1) / 16; };
    return {data_after(tile_of(pairing)) +
                arguments_.layout.tile.patch_starts[number_ * shape.patches + patch],
            arguments_.words + pairing.control.first_word(),
            data_after(weights_of(pairing)) + (columns << 16U), 2 * columns,
            pairing.control.steps()};
  }

  /// Calls `meanwhile` while the last products run.
  template <int Columns = shape.columns, class Meanwhile>
  __device__ __forceinline__ void add_plain_chain(Totals<Shape>& totals, const Pairing& pairing,
                                                  const Meanwhile& meanwhile) const {
    if constexpr (shape.can_narrow() && Columns == shape.columns) {
      if (pairing.control.has(ChainControl::narrow))
        return add_plain_chain<Columns / 2>(totals, pairing, meanwhile);
    }
#pragma unroll
    for (int patch = 0; patch < shape.patches; ++patch) {
      UnitSums<Columns / unit_channels> fresh;
      multiply<true>(fresh, operands_of(pairing, patch, Columns), [&] {
        if (patch + 1 == shape.patches) meanwhile();
      });
#pragma unroll
      for (int i = 0; i < Columns / 2; ++i) {
        float& total = totals[patch][i / 8][i % 8];
        total = fmaf(fresh[i / 8][i % 8], pairing.band.factor, total);
      }
      pin_units(totals[patch]);
    }
  }

  /// Corrections go one by one here, as their code would leave no registers for some totals.
  __device__ __forceinline__ void add_any_chain(Totals<Shape>& totals,
                                                const Pairing& pairing) const {
    const bool corrects =
        Splits && (pairing.band.bits & finite) != 0 && pairing.control.has(ChainControl::corrects);
    // The largest comes first, so that a sum that overflows keeps its sign.
#pragma unroll 1
    for (int parts = 0; parts <= (corrects ? lo_of_weights : 0); ++parts)
      add_parts(totals, pairing, parts);
  }

  /// The product of the hi halves, or with the lo halves of one operand.
  __device__ __forceinline__ void add_parts(Totals<Shape>& totals, const Pairing& pairing,
                                            int parts) const {
    const ChainControl control = pairing.control;
    const ChainHeader& header = weights_of(pairing).header;
    const bool is_finite = (pairing.band.bits & finite) != 0;
    const int exponent = is_finite
                             ? (pairing.band.bits >> Band::exponent_shift) + header.exponent +
                                   scratch_.fixed().scale.exponent - (parts > 0 ? lo_shift : 0)
                             : 0;
    // Their product may be no float.
    const int second = lesser(greater(exponent, -126), 127);
    const float first = exponent - second < -126 ? 0 : power_of_two(lesser(exponent - second, 127));
    const int columns = control.has(ChainControl::narrow) ? shape.columns / 2 : shape.columns;
#pragma unroll 1
    for (int done = 0, index = 0; done < control.steps(); ++index) {
      const int run = is_finite
                          ? control.steps() << most_units | ((1 << columns / unit_channels) - 1)
                          : header.runs[index][lane() % unit_strands];
      const int steps = uniform(run >> most_units);
#pragma unroll
      for (int patch = 0; patch < shape.patches; ++patch) {
        Operands operands = operands_of(pairing, patch, columns);
        operands.words += done;
        operands.tile += parts == lo_of_tile ? map_.part_bytes / 16 : 0;
        operands.weights += (done * (Splits ? 2 : 1) + parts / lo_of_weights) * operands.part;
        operands.steps = steps;
        UnitSums<units> fresh;
        multiply<false>(fresh, operands, [] {});
#pragma unroll
        for (int i = 0; i < 8 * units; ++i) {
          asm volatile(
              "{ .reg .pred p; .reg .f32 x; setp.ne.b32 p, %4, 0; mul.f32 x, %1, %2;"
              "  @p fma.rn.f32 %0, x, %3, %0; }"
              : "+f"(totals[patch][i / 8][i % 8])
              : "f"(fresh[i / 8][i % 8]), "f"(first), "f"(power_of_two(second)),
                "r"(run & 1 << i / 8));
        }
        pin_units(totals[patch]);
      }
      done += steps;
    }
  }

  /// Tensor cores truncate as they add, so each chain starts from zero. Corrections come first:
  /// while the sums are small, the truncation costs nothing.
  template <bool IsPlain, int Units, class Meanwhile>
  __device__ __forceinline__ void multiply(UnitSums<Units>& fresh, const Operands& operands,
                                           const Meanwhile& meanwhile) const {
    const std::uint32_t stride = arguments_.layout.tile.group_stride;
    const auto leading = [&](std::uint32_t a, std::uint32_t b, auto adds) {
      multiply_in_scratch<adds.value>(fresh, a, stride, b);
    };
    if (!(Splits && IsPlain))
      return for_each_step<IsPlain, false>(fresh, operands, leading, meanwhile);
    const std::uint32_t lo = static_cast<std::uint32_t>(map_.part_bytes) / 16;
    const auto corrections = [&](std::uint32_t a, std::uint32_t b, auto adds) {
      multiply_in_scratch<adds.value>(fresh, a + lo, stride, b);
      multiply_in_scratch<true>(fresh, a, stride, b + operands.part);
    };
    for_each_step<IsPlain, false>(fresh, operands, corrections, [] {});
#pragma unroll
    for (int i = 0; i < 8 * Units; ++i) fresh[i / 8][i % 8] *= lo_factor;
    pin_units(fresh);
    for_each_step<IsPlain, true>(fresh, operands, leading, meanwhile);
  }

  /// ptxas wants a fence and a commit in each block of code that has products.
  template <int Steps, bool Adds, class Body>
  __device__ __forceinline__ static void run_block(Operands& at, const Body& body) {
    const std::uint32_t step_weights = (Splits ? 2 : 1) * at.part;
    begin_products();
    body(at.tile + at.words[0], at.weights, std::bool_constant<Adds>{});
#pragma unroll
    for (int step = 1; step < Steps; ++step)
      body(at.tile + at.words[step], at.weights + step * step_weights, std::true_type{});
    commit_products();
    at.words += Steps;
    at.weights += Steps * step_weights;
    at.steps -= Steps;
  }

  template <bool Unrolls, bool Adds, int Units, class Body, class Meanwhile>
  __device__ __forceinline__ void for_each_step(UnitSums<Units>& fresh, Operands at,
                                                const Body& body,
                                                const Meanwhile& meanwhile) const {
    begin_turn();
    if (Unrolls && __builtin_expect(at.steps == longest_chain, 1)) {
      run_block<longest_chain, Adds>(at, body);
    } else {
      if (Unrolls && !Splits && at.steps >= 9) {
        run_block<9, Adds>(at, body);
      } else if (Unrolls && at.steps >= 4) {
        run_block<4, Adds>(at, body);
      } else {
        run_block<1, Adds>(at, body);
      }
#pragma unroll 1
      while (Unrolls && at.steps >= 4) run_block<4, true>(at, body);
#pragma unroll 1
      while (at.steps > 0) run_block<1, true>(at, body);
    }
    end_turn();
    meanwhile();
    wait_for_products();
    pin_units(fresh);
  }

  const Arguments& arguments_;
  const ScratchMap& map_;
  Scratch scratch_;
  int number_;
  int stages_;   ///< of a step
  int streams_;  ///< 0 if all the job's weights stay in the ring
  int ring_bytes_;
  Pairing next_;
  Cursor other_tiles_;
  Cursor stage_weights_;  ///< the first of this stage
};

}  // namespace voxfuse::detail::cuda::pipelined
