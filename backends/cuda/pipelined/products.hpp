// A consumer's products: it takes tiles from the converters' rings in turn, and chains of weights
// from a third ring, which the last warp to finish with a slot refills.
//
// A lone warp needs about five cycles for an instruction, and only the other consumer hides them.
// So plain chains have a short way of their own.
#pragma once

#include <cstdint>

#include "cuda/pipelined/turns.hpp"
#include "cuda/ptx/scratch_product.hpp"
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
        streams_(uniform(scratch.job().chains) > arguments.layout.weight_slots ? 1 : 0),
        ring_bytes_(lesser(uniform(scratch.job().chains), arguments.layout.weight_slots) *
                    map_.weight_bytes),
        tiles_(Cursor::first_tile(map_, 0)),
        other_tiles_(Cursor::first_tile(map_, 1)),
        weights_{map_.weights} {}

  /// All stages of a step along d.
  __device__ __forceinline__ void add_step(Totals<Shape>& totals, int stages) {
    // No product reads these zeros. They tell ptxas that the registers are free between steps.
    Sums fresh = {};
#pragma unroll 1
    while (stages > 0) {
      const bool has_next = add_band(totals, fresh);
      tiles_.advance_tiles(map_);
      if (__builtin_expect(has_next, 0)) continue;
      const Cursor next = other_tiles_;
      other_tiles_ = tiles_;
      tiles_ = next;
      --stages;
    }
  }

  /// No copy may be on its way when the team ends.
  __device__ __forceinline__ void drain() {
#pragma unroll 1
    for (int bytes = 0; bytes < ring_bytes_; bytes += map_.weight_bytes) {
      wait_for_phase(scratch_.at<WeightSlot>(weights_.offset)->full, weights_.parity);
      advance_weights();
    }
  }

 private:
  static constexpr KernelShape shape = kernel_shapes[Shape];
  static constexpr int units = shape.columns / unit_channels;
  using Sums = UnitSums<units>;

  /// The low words of a chain's descriptors, and what moves them, in units of 16 bytes.
  struct Operands {
    std::uint32_t tile;
    const std::uint32_t* words;
    std::uint32_t weights;
    std::uint32_t part;  ///< of a step's weights
    int steps;
  };

  __device__ __forceinline__ void advance_weights() {
    weights_.advance(map_.weight_bytes, map_.weights + ring_bytes_, ring_bytes_, streams_);
  }

  /// Returns whether the stage has another.
  __device__ __forceinline__ bool add_band(Totals<Shape>& totals, Sums& fresh) {
    TileSlot& tile = *scratch_.at<TileSlot>(tiles_.offset);
    wait_for_phase(tile.full, tiles_.parity);
    const Cursor first = weights_;
    ChainControl control;
    bool has_next;
#pragma unroll 1
    do {
      WeightSlot& slot = *scratch_.at<WeightSlot>(weights_.offset);
      wait_for_phase(slot.full, weights_.parity);
      const Band band{uniform(tile.band.bits), tile.band.factor};
      control = {static_cast<std::uint32_t>(uniform(static_cast<int>(slot.header.control.bits)))};
      has_next = (band.bits & Band::has_next) != 0;
      if (__builtin_expect(control.has(band.bits & plain), 1)) {
        add_plain_chain(totals, fresh, control, band.factor);
      } else if (control.has(band.bits & (finite | not_finite | zeros))) {
        add_any_chain(totals, fresh, control, band, slot.header);
      }
      if (streams_ != 0 && !(has_next && control.has(ChainControl::stage_fits)) &&
          is_last_warp<consumer_warps>(slot.releases)) {
        fetch_chain(arguments_, scratch_, slot, slot.header.next[has_next ? 1 : 0]);
      }
      advance_weights();
    } while (!control.has(ChainControl::ends_stage));
    arrive(tile.empty);
    if (has_next && control.has(ChainControl::stage_fits)) weights_ = first;
    return has_next;
  }

  [[nodiscard]] __device__ __forceinline__ Operands operands_of(ChainControl control, int patch,
                                                                std::uint32_t columns) const {
    const auto data_of = [&](Cursor cursor) {
      return shared_address(scratch_.at<char>(cursor.offset + ring_alignment)) / 16;
    };
    return {data_of(tiles_) + arguments_.layout.tile.patch_starts[number_ * shape.patches + patch],
            arguments_.words + control.first_word(), data_of(weights_) + (columns << 16U),
            2 * columns, control.steps()};
  }

  template <int Columns = shape.columns>
  __device__ __forceinline__ void add_plain_chain(Totals<Shape>& totals, Sums& fresh,
                                                  ChainControl control, float factor) const {
    if constexpr (shape.can_narrow() && Columns == shape.columns) {
      if (control.has(ChainControl::narrow))
        return add_plain_chain<Columns / 2>(totals, fresh, control, factor);
    }
#pragma unroll
    for (int patch = 0; patch < shape.patches; ++patch) {
      multiply<Columns, true>(fresh, operands_of(control, patch, Columns), Splits);
#pragma unroll
      for (int i = 0; i < Columns / 2; ++i) {
        float& total = totals[patch][i / 8][i % 8];
        total = fmaf(fresh[i / 8][i % 8], factor, total);
      }
      pin_units(totals[patch]);
    }
  }

  __device__ __forceinline__ void add_any_chain(Totals<Shape>& totals, Sums& fresh,
                                                ChainControl control, Band band,
                                                const ChainHeader& header) const {
    const bool is_finite = (band.bits & finite) != 0;
    const int exponent = is_finite ? (band.bits >> Band::exponent_shift) + header.exponent : 0;
    // Their product may be no float.
    const int second = lesser(greater(exponent, -126), 127);
    const float first = exponent - second < -126 ? 0 : power_of_two(lesser(exponent - second, 127));
    const int columns = control.has(ChainControl::narrow) ? shape.columns / 2 : shape.columns;
#pragma unroll 1
    for (int done = 0, index = 0; done < control.steps(); ++index) {
      const int run =
          is_finite ? control.steps() << most_units | control.live() : uniform(header.runs[index]);
#pragma unroll
      for (int patch = 0; patch < shape.patches; ++patch) {
        Operands operands = operands_of(control, patch, columns);
        operands.words += done;
        operands.weights += done * (Splits ? 2 : 1) * operands.part;
        operands.steps = run >> most_units;
        multiply<shape.columns, false>(fresh, operands,
                                       Splits && is_finite && control.has(ChainControl::corrects));
#pragma unroll
        for (int i = 0; i < 8 * units; ++i) {
          asm("{ .reg .pred p; setp.ne.b32 p, %3, 0; @p fma.rn.f32 %0, %1, %2, %0; }"
              : "+f"(totals[patch][i / 8][i % 8])
              : "f"(fresh[i / 8][i % 8] * first), "f"(power_of_two(second)), "r"(run & 1 << i / 8));
        }
        pin_units(totals[patch]);
      }
      done += run >> most_units;
    }
  }

  /// Tensor cores truncate as they add, so each chain starts from zero. Corrections come first:
  /// while the sums are small, the truncation costs nothing.
  template <int Columns, bool Unrolls>
  __device__ __forceinline__ void multiply(Sums& fresh, const Operands& operands,
                                           bool corrects) const {
    const std::uint32_t stride = arguments_.layout.tile.group_stride;
    if (corrects) {
      const std::uint32_t lo = static_cast<std::uint32_t>(map_.part_bytes) / 16;
      for_each_step<Unrolls>(fresh, operands, 0, [&](std::uint32_t a, std::uint32_t b, int adds) {
        multiply_in_scratch<Columns>(fresh, a + lo, stride, b, adds);
        multiply_in_scratch<Columns>(fresh, a, stride, b + operands.part, 1);
      });
#pragma unroll
      for (int i = 0; i < Columns / 2; ++i) fresh[i / 8][i % 8] *= lo_factor;
    }
    for_each_step<Unrolls>(fresh, operands, corrects ? 1 : 0,
                           [&](std::uint32_t a, std::uint32_t b, int adds) {
                             multiply_in_scratch<Columns>(fresh, a, stride, b, adds);
                           });
  }

  /// ptxas wants a fence and a commit in each block of code that has products.
  template <bool Unrolls, class Body>
  __device__ __forceinline__ void for_each_step(Sums& fresh, Operands at, int adds,
                                                const Body& body) const {
    const auto run_block = [&](auto size) {
      begin_products();
#pragma unroll
      for (int step = 0; step < size.value; ++step, at.weights += (Splits ? 2 : 1) * at.part)
        body(at.tile + at.words[step], at.weights, step > 0 ? 1 : adds);
      commit_products();
      at.words += size.value;
      at.steps -= size.value;
      adds = 1;
    };
    pin_units(fresh);
    Turns<Shape>{number_}.before_products();
    if constexpr (Unrolls) {
      if (at.steps >= 9) run_block(std::integral_constant<int, 9>{});
      if (!Splits && at.steps >= 9) run_block(std::integral_constant<int, 9>{});
    }
    if (!Unrolls || __builtin_expect(at.steps > 0, 0)) {
      if constexpr (Unrolls) {
#pragma unroll 1
        while (at.steps >= 4) run_block(std::integral_constant<int, 4>{});
      }
#pragma unroll 1
      while (at.steps > 0) run_block(std::integral_constant<int, 1>{});
    }
    Turns<Shape>{number_}.after_products();
    wait_for_products<0>();
    pin_units(fresh);
  }

  const Arguments& arguments_;
  const ScratchMap& map_;
  Scratch scratch_;
  int number_;
  int streams_;  ///< 0 if all the job's weights stay in the ring
  int ring_bytes_;
  Cursor tiles_;
  Cursor other_tiles_;
  Cursor weights_;
};

}  // namespace voxfuse::detail::cuda::pipelined
