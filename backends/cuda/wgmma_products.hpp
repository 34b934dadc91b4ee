// Multiplies a staged tile: on the tensor cores, or in float32 if the tile cannot be split.
#pragma once

#include <cstdint>

#include "cuda/wgmma_staging.hpp"

namespace voxfuse::detail::cuda {

/// Some steps, as one thread reads them.
struct StepRange {
  const Fragment* fragments;
  const std::uint32_t* words;  ///< in scratch
  int steps;
};

/// A chain of products of one kind: the leading ones, or both corrections. Weights go from memory
/// to one set of registers while the tensor cores read another.
template <int Shape, bool Corrects>
class ProductChain {
 public:
  static constexpr WgmmaShape shape = wgmma_shapes[Shape];
  using Sums = WarpgroupSums<shape.columns>;
  static constexpr int step_fragments = (shape.rounds ? 1 : 2) * gpu_team_size;

  /// Starts to load the first weights.
  __device__ __forceinline__ explicit ProductChain(const StepRange& range) : range_(range) {
    load(first_);
    load_terms();
  }

  /// There must be a step. `tile` is the address of the hi halves, and `to_lo` the way to the
  /// others, both in items.
  template <bool Accumulates>
  __device__ __forceinline__ void multiply(Sums& sums, std::uint32_t tile, std::uint32_t to_lo) {
    if (Accumulates) pin(sums);
    Set second;
    run<Accumulates>(sums, first_, second, tile, to_lo);
#pragma unroll 1
    while (range_.steps > 0) {
      run<true>(sums, second, first_, tile, to_lo);
      if (range_.steps <= 0) break;
      run<true>(sums, first_, second, tile, to_lo);
    }
    wait_for_products<0>();
    pin(sums);
  }

 private:
  static constexpr int products = Corrects ? 2 : 1;
  static constexpr int set_steps = shape.prefetched / products;
  using Set = Fragment[shape.prefetched];  ///< for corrections, a step's lo and then its hi

  /// The table goes on past its last step.
  __device__ __forceinline__ void load(Set& set) const {
#pragma unroll
    for (int step = 0; step < set_steps; ++step) {
      const Fragment* const hi = range_.fragments + step * step_fragments;
      if (Corrects) set[2 * step] = load_fragment_early(hi + gpu_team_size);
      set[products * step + products - 1] = load_fragment_early(hi);
    }
  }

  __device__ __forceinline__ void load_terms() {
#pragma unroll
    for (int step = 0; step < set_steps; ++step) terms_[step] = range_.words[step];
  }

  template <bool Accumulates>
  __device__ __forceinline__ void run(Sums& sums, const Set& now, Set& next, std::uint32_t tile,
                                      std::uint32_t to_lo) {
    const int steps = range_.steps;
    begin_products();
    wgmma<Accumulates>(sums, now[0], tile + terms_[0]);
    commit_products();
    wait_for_products<1>();  // which frees the other set
    range_ = {range_.fragments + set_steps * step_fragments, range_.words + set_steps,
              steps - set_steps};
    if (range_.steps > 0) load(next);
    const auto product = [&](int i) {
      wgmma<true>(sums, now[i], tile + terms_[i / products] + i % products * to_lo);
    };
    if (steps >= set_steps) {
      begin_products();
#pragma unroll
      for (int i = 1; i < shape.prefetched; ++i) product(i);
      commit_products();
      return load_terms();
    }
#pragma unroll
    for (int i = 1; i < shape.prefetched - products; ++i) {
      if (i / products >= steps) break;
      begin_products();
      product(i);
      commit_products();
    }
  }

  StepRange range_;
  Set first_;
  std::uint32_t terms_[set_steps];
};

/// All three products of a long sum, a few steps at a time. Each weight is loaded once, as soon as
/// its register is free: the first cache has no time for more beside the tensor cores' reads.
template <int Shape>
class ShortChains {
 public:
  static constexpr WgmmaShape shape = wgmma_shapes[Shape];
  using Sums = WarpgroupSums<shape.columns>;

  /// Starts to load the first weights. The first `long_chains` have `chain` steps, the rest one
  /// less.
  __device__ __forceinline__ ShortChains(const StepRange& range, int chain, int long_chains)
      : range_(range), chain_(chain), long_chains_(long_chains) {
    load(lo_, gpu_team_size);
    load(hi_, 0);
    load_terms();
  }

  /// Adds the products to the totals, with a factor for each row.
  __device__ __forceinline__ void add_to(Sums& totals, std::uint32_t tile, std::uint32_t to_lo,
                                         float2 factors) {
#pragma unroll 1
    while (range_.steps > 0) {
      const int steps = chain_;
      range_ = {range_.fragments + steps * step_fragments, range_.words + steps,
                range_.steps - steps};
      if (--long_chains_ == 0) --chain_;
      Sums sums;
      multiply<false>(sums, lo_, tile, steps);
      multiply<true>(sums, hi_, tile + to_lo, steps);
      wait(sums);
      if (range_.steps > 0) load(lo_, gpu_team_size);
      update_in_place(sums, [](float x, int) { return x * lo_factor; });
      pin(sums);
      multiply<true>(sums, hi_, tile, steps);
      load_terms();
      wait(sums);
      if (range_.steps > 0) load(hi_, zero_after(lo_));
#pragma unroll
      for (int i = 0; i < shape.columns / 2; ++i) {
        totals[i % 2][i / 2] += sums[i % 2][i / 2] * (i % 2 == 0 ? factors.x : factors.y);
      }
    }
  }

 private:
  static constexpr int most_steps = WgmmaTiling::max_chain_steps;
  static constexpr int step_fragments = 2 * gpu_team_size;
  using Set = Fragment[most_steps];

  /// Calls `body(step, follows a branch, precedes a branch)`. Long chains, which most are, skip
  /// most branches.
  template <class Body>
  __device__ __forceinline__ static void for_each_step(int steps, const Body& body) {
    constexpr int usual = most_steps - 1;
    if (steps >= usual) {
#pragma unroll
      for (int step = 0; step < usual; ++step) body(step, step == 0, step == usual - 1);
      if (steps > usual) body(usual, true, true);
    } else {
#pragma unroll
      for (int step = 0; step < usual - 1; ++step) {
        if (step > 0 && step >= steps) break;
        body(step, true, true);
      }
    }
  }

  __device__ __forceinline__ void load(Set& set, int offset) const {
#pragma unroll
    for (int step = 0; step < most_steps; ++step) {
      if (step < chain_)
        set[step] = load_fragment_early(range_.fragments + offset + step * step_fragments);
    }
  }

  __device__ __forceinline__ void load_terms() {
#pragma unroll
    for (int step = 0; step < most_steps; ++step) terms_[step] = range_.words[step];
  }

  /// A zero that is known only once `set` has arrived. The assembler counts all loads of weights
  /// together, so without it the products of one set would wait for the loads of the next.
  [[nodiscard]] __device__ __forceinline__ int zero_after(const Set& set) const {
    std::uint32_t zero = static_cast<std::uint32_t>(chain_) >> 31U;
#pragma unroll
    for (const Fragment& fragment : set) zero &= fragment.pairs[0];
    return static_cast<int>(zero);
  }

  template <bool Accumulates>
  __device__ __forceinline__ void multiply(Sums& sums, const Set& set, std::uint32_t tile,
                                           int steps) const {
    for_each_step(steps, [&](int step, bool follows_branch, bool precedes_branch) {
      if (follows_branch) begin_products();
      if (step == 0) {
        wgmma<Accumulates>(sums, set[step], tile + terms_[step]);
      } else {
        wgmma<true>(sums, set[step], tile + terms_[step]);
      }
      if (precedes_branch) commit_products();
    });
  }

  __device__ __forceinline__ static void wait(Sums& sums) {
    wait_for_products<0>();
    pin(sums);
  }

  StepRange range_;
  int chain_;
  int long_chains_;
  Set lo_ = {};
  Set hi_ = {};
  std::uint32_t terms_[most_steps];
};

/// Calls `body` with the index of each of a row's sums in the run. The branches also keep the
/// compiler from starting on more of them than it has registers for.
template <int Columns, class Body>
__device__ __forceinline__ void for_each_sum(const WgmmaTiling& tiling, const Body& body) {
#pragma unroll
  for (int i = 0; i < Columns / 4; ++i) {
    if (i > 0 && i % 4 == 0 && 4 * i >= tiling.strips.run_columns) break;
    body(i);
  }
}

/// Adds the products of some steps in float32, with the input read from memory.
template <int Count>
__device__ __forceinline__ void multiply_whole(float (&sums)[2][Count],
                                               const WgmmaArguments& arguments,
                                               const TeamWork& work, int stage,
                                               const StageEntry& range) {
  const int thread = work.thread;
  const WgmmaTiling& tiling = arguments.tiling;
  const WgmmaTables& tables = arguments.tables;
  const TensorRef& tensor = arguments.input.tensor;
  const float2* weights =
      reinterpret_cast<const float2*>(
          tables.floats +
          (stride_times(work.place().group, tables.group_steps) + range.first_step) *
              WgmmaTables::step_floats) +
      thread / 4;
#pragma unroll 1
  for (int slot = 0; slot < range.steps * 2 * line_slots; ++slot, weights += block_rows / 2) {
    const float2 pair = *weights;
    const bool is_tap[2] = {__float_as_uint(pair.x) != WgmmaTables::absent,
                            __float_as_uint(pair.y) != WgmmaTables::absent};
    const float by[2] = {is_tap[0] ? pair.x : 0, is_tap[1] ? pair.y : 0};
    if (__all_sync(~0U, !is_tap[0] && !is_tap[1])) continue;
    const std::uint32_t word =
        work.at<std::uint32_t>(tiling.terms_start)[range.first_word + slot / (2 * line_slots)];
    const Division term = tiling.positions(
        static_cast<int>((word & 0xffffU) + slot / line_slots % 2 * (word >> 16U)));
    const int line = stage * tiling.stage_lines + term.quotient;
    const bool is_narrow = tiling.rows.narrow;
    const SlotSource source = work.at<SlotSource>(
        tiling.sources_start)[is_narrow ? line * line_slots + slot % line_slots : line];
    const int* const offsets = work.at<const int>(source.offsets) + term.remainder + thread % 4 * 2;
    const bool is_native = tensor.storage == Storage::native;
    const int bytes = is_narrow ? source.stride : (is_native ? 4 : 2);
    const char* const first =
        moved(source.first, source.stride, is_narrow ? 0 : slot % line_slots * bytes);
    for_each_sum<4 * Count>(tiling, [&](int i) {
      const int offset = offsets[i / 2 * 8 + i % 2];
      const bool exists = (offset | source.stride) >= 0;
      const void* const address = moved(first, offset, bytes);
      std::uint32_t bits = 0;
      load_if(exists && is_native, static_cast<const std::uint32_t*>(address), bits);
      load_if(exists && !is_native, static_cast<const std::uint16_t*>(address), bits);
      const float x = tensor.storage == Storage::float16
                          ? M::widen(same_bits<Float16>(static_cast<std::uint16_t>(bits)))
                          : __uint_as_float(bits << (is_native ? 0 : 16));
      sums[0][i] += by[0] * (is_tap[0] ? x : 0);
      sums[1][i] += by[1] * (is_tap[1] ? x : 0);
    });
  }
}

}  // namespace voxfuse::detail::cuda
